#pragma once

// What routines.S and the platform agree on. area.h says what it means.

// NOLINTBEGIN(cppcoreguidelines-macro-usage, modernize-macro-to-enum): the assembler reads these.
#define AREA_ROUTINE_SIZE 0x100
#define AREA_CONTROL 0x1000
#define AREA_INPUT 0x2000
#define AREA_BUFFER_SIZE 0x20000
#define AREA_OUTPUT (AREA_INPUT + AREA_BUFFER_SIZE)
#define AREA_SIZE (AREA_OUTPUT + AREA_BUFFER_SIZE)
#define AREA_LARGEST_TRANSFER 0x8000
#define AREA_ENTRY_HEAD 16

#define CONTROL_READ_AT 0
#define CONTROL_READ_FD 4
#define CONTROL_READ_END 8
#define CONTROL_WRITE_AT 12
#define CONTROL_WRITE_FD 16
#define CONTROL_CLOCKS 20
#define CONTROL_TICKETS 24
#define CONTROL_LIMIT 28
#define CONTROL_TIMES 32
#define CONTROL_SAVED_RSI 160
#define CONTROL_SAVED_RDI 168
#define CONTROL_THREAD_FLAG 176
#define CONTROL_RETURNS 184
// NOLINTEND(cppcoreguidelines-macro-usage, modernize-macro-to-enum)
