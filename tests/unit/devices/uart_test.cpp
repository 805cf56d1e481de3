#include "devices/uart.h"

#include <gtest/gtest.h>
#include <linux/serial_reg.h>

namespace twinvm::devices {
namespace {

std::string drain(Uart& uart) {
  std::string text;
  while ((uart.read(UART_LSR) & UART_LSR_DR) != 0) text += static_cast<char>(uart.read(UART_RX));
  return text;
}

TEST(Uart, SendsAtOnceAndCollectsTheOutput) {
  Uart uart;
  for (const char letter : {'h', 'i'}) {
    EXPECT_EQ(uart.read(UART_LSR), UART_LSR_THRE | UART_LSR_TEMT);
    uart.write(UART_TX, letter);
  }
  EXPECT_EQ(text_of(uart.take_output()), "hi");
  EXPECT_TRUE(uart.output().empty());
}

TEST(Uart, TheDivisorHidesTheFirstTwoRegisters) {
  Uart uart;
  uart.write(UART_LCR, UART_LCR_DLAB);
  uart.write(UART_DLL, 0x34);
  uart.write(UART_DLM, 0x12);
  EXPECT_EQ(uart.read(UART_DLL), 0x34);
  EXPECT_EQ(uart.read(UART_DLM), 0x12);
  uart.write(UART_LCR, UART_LCR_WLEN8);
  EXPECT_EQ(uart.read(UART_IER), 0);
  EXPECT_TRUE(uart.output().empty());
}

TEST(Uart, TheTransmitInterruptEndsWhenReadAndReturnsWhenEnabledOrSending) {
  Uart uart;
  for (int round = 0; round < 2; ++round) {
    uart.write(UART_IER, 0);
    uart.write(UART_IER, UART_IER_THRI);
    EXPECT_TRUE(uart.interrupt());
    EXPECT_EQ(uart.read(UART_IIR), UART_IIR_THRI);
    EXPECT_EQ(uart.read(UART_IIR), UART_IIR_NO_INT);
  }
  uart.write(UART_TX, 'x');
  EXPECT_TRUE(uart.interrupt());
}

TEST(Uart, InputFillsTheFifoAndOutranksTheTransmitter) {
  Uart uart;
  uart.write(UART_FCR, UART_FCR_ENABLE_FIFO | UART_FCR_TRIGGER_8);
  uart.write(UART_IER, UART_IER_RDI | UART_IER_THRI);
  EXPECT_EQ(uart.receive(bytes_of_text("abc")), 3);
  EXPECT_EQ(uart.read(UART_IIR), 0xcc);
  EXPECT_EQ(uart.receive(bytes_of_text("defghijklmnopqrstuvwxyz")), 13);
  EXPECT_EQ(uart.read(UART_IIR), 0xc4);
  EXPECT_EQ(drain(uart), "abcdefghijklmnop");
  EXPECT_EQ(uart.read(UART_IIR), 0xc2);

  uart.receive(bytes_of_text("lost"));
  uart.write(UART_FCR, UART_FCR_ENABLE_FIFO | UART_FCR_CLEAR_RCVR);
  EXPECT_EQ(drain(uart), "");
}

TEST(Uart, TakesNoInputWhileTheGuestOnlyPrintsOrProbes) {
  Uart uart;
  for (int i = 0; i < 100; ++i) {
    uart.read(UART_LSR);
    uart.write(UART_TX, '.');
  }
  EXPECT_EQ(uart.room(), 0);
  uart.write(UART_IER, 0x0f);
  EXPECT_EQ(uart.room(), 0);
  uart.write(UART_MCR, UART_MCR_OUT2);
  EXPECT_EQ(uart.room(), 1);
}

TEST(Uart, AGuestThatPollsGetsInputEvenIfItPrintsMeanwhile) {
  Uart uart;
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(drain(uart), "");
    uart.read(UART_LSR);
    uart.write(UART_TX, '.');
  }
  uart.receive(bytes_of_text("k"));
  EXPECT_EQ(drain(uart), "k");
}

TEST(Uart, LoopbackReturnsDataAndModemLines) {
  Uart uart;
  uart.write(UART_MCR, UART_MCR_LOOP | UART_MCR_OUT2 | UART_MCR_RTS);
  EXPECT_EQ(uart.read(UART_MSR), UART_MSR_DCD | UART_MSR_CTS | UART_MSR_DDSR);
  EXPECT_EQ(uart.read(UART_MSR), UART_MSR_DCD | UART_MSR_CTS);
  uart.write(UART_IER, UART_IER_RLSI | UART_IER_RDI);
  uart.write(UART_TX, 'a');
  uart.write(UART_TX, 'b');
  EXPECT_EQ(uart.read(UART_IIR), UART_IIR_RLSI);
  EXPECT_NE(uart.read(UART_LSR) & UART_LSR_OE, 0);
  EXPECT_EQ(drain(uart), "b");
  EXPECT_TRUE(uart.output().empty());
}

TEST(Uart, UncollectedOutputStallsTheTransmitterAndIsBounded) {
  Uart uart;
  uart.write(UART_IER, UART_IER_THRI);
  for (std::size_t i = 0; i < 2 * Uart::kOutputLimit; ++i) uart.write(UART_TX, 'x');
  EXPECT_EQ(uart.read(UART_LSR), 0);
  EXPECT_FALSE(uart.interrupt());
  EXPECT_EQ(uart.take_output().size(), Uart::kOutputLimit + 16);
  EXPECT_TRUE(uart.interrupt());
}

}  // namespace
}  // namespace twinvm::devices
