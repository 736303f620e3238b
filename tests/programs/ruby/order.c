/* A Ruby extension that passes control back and forth, with frames that have names. */
#include <ruby.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))

KEPT static VALUE native_yield(void)
{
    volatile VALUE result = rb_yield(Qnil);
    return result;
}

KEPT static VALUE method_around(VALUE self)
{
    volatile VALUE result = native_yield();
    return result;
}

KEPT static VALUE method_relay(VALUE self)
{
    volatile VALUE result = rb_funcall(self, rb_intern("finish"), 0);
    return result;
}

KEPT static VALUE method_finish(VALUE self)
{
    volatile VALUE result = INT2FIX(getppid());
    return result;
}

void Init_order(void);
void Init_order(void)
{
    rb_define_global_function("around", method_around, 0);
    rb_define_global_function("relay", method_relay, 0);
    rb_define_global_function("finish", method_finish, 0);
}
