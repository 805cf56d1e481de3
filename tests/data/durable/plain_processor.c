// Preloaded into TwinVM, it makes KVM list only the features that every x86-64 processor has.
#include <linux/kvm.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  kFirstFeatures = 0x078bfbff,     // Up to SSE2.
  kFirstAmdFeatures = 0x20100800,  // SYSCALL, NX and long mode.
};

// The guest's environment is saved too.
__attribute__((constructor)) static void hide(void) { unsetenv("LD_PRELOAD"); }

int ioctl(int fd, unsigned long request, void* argument) {
  const int result = (int)syscall(SYS_ioctl, fd, request, argument);
  if (result < 0 || (unsigned)request != (unsigned)KVM_GET_SUPPORTED_CPUID) return result;
  struct kvm_cpuid2* list = argument;
  for (struct kvm_cpuid_entry2* entry = list->entries; entry < list->entries + list->nent;
       ++entry) {
    const unsigned leaf = entry->function;
    if (leaf == 7 || leaf == 0xd) entry->eax = entry->ebx = entry->ecx = entry->edx = 0;
    if (leaf == 1 || leaf == 0x80000001) {
      entry->ecx = 0;
      entry->edx &= leaf == 1 ? kFirstFeatures : kFirstAmdFeatures;
    }
    if (leaf == 0x80000008) entry->ebx = 0;
  }
  return result;
}
