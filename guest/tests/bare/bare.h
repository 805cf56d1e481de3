#pragma once

// The little that the bare-metal test guests share. It works in 32 and in 64 bits.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { COM1 = 0x3f8, COM1_STATUS = 0x3fd, PM_CONTROL = 0x604, SOFT_OFF = 0x3400 };
enum { APIC_EOI = 0xb0, APIC_SPURIOUS = 0xf0, APIC_COMMAND = 0x300, APIC_TIMER = 0x320 };
enum { APIC_INITIAL_COUNT = 0x380, APIC_DIVIDER = 0x3e0, APIC_ENABLED = 0x100 };

static inline void out8(uint16_t port, uint8_t value) {
  __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

static inline uint8_t in8(uint16_t port) {
  uint8_t value;
  __asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
  return value;
}

static inline void apic_write(unsigned offset, uint32_t value) {
  *(volatile uint32_t*)(uintptr_t)(0xfee00000 + offset) = value;
}

/// In nanoseconds.
static inline uint64_t now(void) { return __builtin_ia32_rdtsc(); }

/// Runs bytes as code, through a pointer, so that the loader cannot follow the call.
static inline uint64_t run_hidden(const uint8_t* code) {
  uint64_t (*volatile function)(void) = (uint64_t(*)(void))code;
  return function();
}

static inline void print(const char* text) {
  for (; *text != '\0'; ++text) out8(COM1, *text);
}

static inline void print_line(const char* label, unsigned long number) {
  char digits[24] = {0};
  char* first = digits + sizeof digits - 1;
  do {
    *--first = (char)('0' + number % 10);
  } while ((number /= 10) != 0);
  print(label);
  print(first);
  print("\n");
}

/// The next character from the serial port, or 0 if none has come.
static inline char poll_key(void) { return (in8(COM1_STATUS) & 1) != 0 ? (char)in8(COM1) : 0; }

static inline bool equal(const char* a, const char* b) {
  while (*a != '\0' && *a == *b) ++a, ++b;
  return *a == *b;
}

__attribute__((noreturn)) static inline void power_off(void) {
  for (;;) __asm__ volatile("outw %w0, %w1" : : "a"(SOFT_OFF), "d"(PM_CONTROL));
}

struct __attribute__((packed)) table_register {
  uint16_t limit;
  const void* base;
};

/// Makes `handler` the interrupt gate for `vector`, for any ring.
static inline void set_handler(unsigned vector, void* handler) {
  enum { WORDS = sizeof(void*) / 2, PRESENT_INTERRUPT_GATE = 0xee00 };
  static uint32_t idt[256][WORDS];
  const uint64_t address = (uintptr_t)handler;
  uint32_t code_selector;
  __asm__("mov %%cs, %0" : "=r"(code_selector));
  idt[vector][0] = code_selector << 16 | (address & 0xffff);
  idt[vector][1] = (address & 0xffff0000) | PRESENT_INTERRUPT_GATE;
  const struct table_register table = {sizeof idt - 1, idt};
  __asm__ volatile("lidt %0" : : "m"(table) : "memory");
}
