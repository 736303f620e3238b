#include "host/syscalls.h"

#include "unit.h"

#include <sys/syscall.h>

static void numbers_agree_with_the_c_library(void **state)
{
    enum syscall_abi abi = syscall_abi_of_host();
    assert_string_equal(syscall_name(abi, SYS_fdatasync), "fdatasync");
    assert_string_equal(syscall_name(abi, SYS_fstat), "newfstat");
    assert_string_equal(syscall_name(abi, SYS_clone3), "clone3");
    assert_string_equal(syscall_name(abi, SYS_pwrite64), "pwrite64");
    assert_true(syscall_takes_fd(abi, SYS_accept) && syscall_takes_fd(abi, SYS_writev));
    assert_false(syscall_takes_fd(abi, SYS_openat) || syscall_takes_fd(abi, SYS_epoll_ctl));
}

static void each_architecture_has_its_own_numbers(void **state)
{
    assert_string_equal(syscall_name(syscall_abi_by_name("x86_64"), 63), "newuname");
    assert_string_equal(syscall_name(syscall_abi_by_name("aarch64"), 63), "read");
    assert_string_equal(syscall_label(syscall_abi_by_name("s390x"), 63).text, "syscall_63");
    assert_null(syscall_name(SYSCALL_ABI_X86_64, -1));
    assert_null(syscall_name(SYSCALL_ABI_X86_64, 400));
}

UNIT_MAIN(cmocka_unit_test(numbers_agree_with_the_c_library),
          cmocka_unit_test(each_architecture_has_its_own_numbers))
