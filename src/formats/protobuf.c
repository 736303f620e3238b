#include "formats/protobuf.h"

#include "base/utf8.h"

#include <inttypes.h>

enum { LONGEST_FIELD_HEAD = 20 };

/* Reads all but a field's bytes. */
static bool take_head(struct cursor *cursor, struct protobuf_field *field)
{
    uint64_t tag = cursor_varint(cursor);
    *field = (struct protobuf_field){.number = (uint32_t)(tag >> 3), .bytes = SLICE("")};
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        field->value = cursor_varint(cursor);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        field->has_bytes = true;
        field->value = cursor_varint(cursor);
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        field->value = cursor_u64(cursor);
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        field->value = cursor_u32(cursor);
        break;
    default:
        return false;
    }
    return !cursor->failed && field->number && tag <= UINT32_MAX;
}

bool protobuf_take(struct cursor *cursor, struct protobuf_field *field)
{
    if (!take_head(cursor, field))
        return false;
    if (field->has_bytes)
        field->bytes = cursor_slice(cursor, field->value);
    return !cursor->failed;
}

static struct error *field_cut_off(const struct input *input)
{
    return error_cut_off("%s is cut off inside the field at byte %" PRIu64, input_name(input),
                         input_offset(input));
}

struct error *protobuf_read(struct input *input, struct protobuf_field *field)
{
    struct slice ahead;
    TRY(input_peek(input, LONGEST_FIELD_HEAD, &ahead));
    *field = (struct protobuf_field){0};
    if (!ahead.size)
        return NULL;
    struct cursor cursor = cursor_over(ahead.data, ahead.size);
    bool valid = take_head(&cursor, field);
    field->offset = input_offset(input);
    if (cursor.failed && ahead.size < LONGEST_FIELD_HEAD)
        return field_cut_off(input);
    if (!valid)
        return error_new("%s is damaged at byte %" PRIu64 ": no protobuf field starts there",
                         input_name(input), field->offset);
    size_t head = cursor_offset(&cursor), size = field->has_bytes ? field->value : 0;
    if (size > PROTOBUF_FIELD_BYTES)
        return error_new("%s is damaged at byte %" PRIu64 ": a field exceeds the limit of %d MiB",
                         input_name(input), field->offset, PROTOBUF_FIELD_BYTES >> 20);
    TRY(input_peek(input, head + size, &ahead));
    if (ahead.size < head + size)
        return field_cut_off(input);
    field->bytes = (struct slice){ahead.data + head, size};
    input_consume(input, head + size);
    return NULL;
}

struct error *protobuf_unpack(const ProtobufCMessageDescriptor *type, struct slice bytes,
                              void *message)
{
    ProtobufCMessage *unpacked =
        protobuf_c_message_unpack(type, NULL, bytes.size, (const uint8_t *)bytes.data);
    *(void **)message = unpacked;
    return unpacked ? NULL : error_new("the %s message is malformed", type->short_name);
}

void protobuf_free_owned(void *message)
{
    protobuf_c_message_free_unpacked(*(void **)message, NULL);
}

struct error *protobuf_text(struct model *model, string_id text, ProtobufCBinaryData *valid)
{
    struct slice bytes = model_string(model, text);
    unsigned high_bits = 0;
    for (size_t i = 0; i < bytes.size; i++)
        high_bits |= (unsigned char)bytes.data[i];
    if (high_bits & 0x80) {
        SCOPED(writer_deinit) struct writer repaired = writer_to_memory();
        utf8_write_valid(&repaired, bytes);
        TRY(writer_status(&repaired));
        TRY(model_add_string(model, writer_contents(&repaired), &text));
    }
    *valid = protobuf_bytes(model_string(model, text));
    return NULL;
}

void protobuf_write_number(struct writer *out, uint32_t field, uint64_t value)
{
    writer_varint(out, (uint64_t)field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    writer_varint(out, value);
}

static void write_length(struct writer *out, uint32_t field, size_t size)
{
    writer_varint(out, (uint64_t)field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    writer_varint(out, size);
}

void protobuf_write_bytes(struct writer *out, uint32_t field, struct slice bytes)
{
    write_length(out, field, bytes.size);
    writer_slice(out, bytes);
}

static void write_packed(struct writer *out, const ProtobufCMessage *message, size_t size)
{
    char *room = writer_reserve(out, size);
    if (room)
        out->size += protobuf_c_message_pack(message, (uint8_t *)room);
}

void protobuf_write_message(struct writer *out, uint32_t field, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    write_length(out, field, size);
    write_packed(out, message, size);
}

void protobuf_write_body(struct writer *out, const ProtobufCMessage *message)
{
    write_packed(out, message, protobuf_c_message_get_packed_size(message));
}
