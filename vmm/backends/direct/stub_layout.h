#pragma once

// What stub.S and the monitor agree on. stub.h says what it means.

// NOLINTBEGIN(cppcoreguidelines-macro-usage, modernize-macro-to-enum): the assembler reads these.
#define STUB_BASE 0x7ffffff04000
#define STUB_SIZE 0xfb000
#define STUB_PAGE 0x1000
#define STUB_CODE_OFFSET 0x100
#define STUB_CALLS (STUB_BASE + STUB_PAGE)
#define STUB_FIRST_DESK (STUB_BASE + 2 * STUB_PAGE)

#define STUB_OWN_FD 0
#define STUB_RAM_FD 1
#define STUB_LIFELINE_FD 2

#define ORDER_RESUME 1
#define ORDER_SET_TIMER_AND_RESUME 2
#define ORDER_PERFORM 3
#define ORDER_AWAITED 4

#define ANSWER_DONE 1
#define ANSWER_AWAITED 2

#define DESK_ORDER 0
#define DESK_ANSWER 4
#define DESK_CONTEXT 8
#define DESK_FS_BASE 16
#define DESK_GS_BASE 24
#define DESK_FLAGS 32
#define DESK_CALL_COUNT 40
#define DESK_RESULT 48
#define DESK_TIMER 56
#define DESK_EXPIRY 64
#define DESK_STACK 96
#define DESK_TIME 120
#define DESK_USAGE 136

#define CALL_SIZE 56
// NOLINTEND(cppcoreguidelines-macro-usage, modernize-macro-to-enum)
