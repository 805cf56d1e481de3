<!-- A libvirt domain that runs on TwinVM. Replace the paths, then: virsh define domain.xml
     See docs/libvirt.md. -->
<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>twin</name>
  <memory unit='MiB'>256</memory>
  <vcpu>1</vcpu>
  <os>
    <type arch='x86_64' machine='microvm'>hvm</type>
    <kernel>/srv/twin/vmlinuz</kernel>
    <initrd>/srv/twin/initrd</initrd>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <emulator>/usr/local/bin/twinvm</emulator>
    <disk type='file' device='disk'>
      <driver name='qemu' type='raw'/>
      <source file='/srv/twin/disk'/>
      <target dev='vda' bus='virtio'/>
      <serial>data</serial>
      <address type='virtio-mmio'/>
    </disk>
    <interface type='user'>
      <mac address='52:54:00:77:00:01'/>
      <model type='virtio'/>
      <address type='virtio-mmio'/>
    </interface>
    <serial type='pty'/>
    <!-- Without these, libvirt adds a USB controller and a balloon. -->
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
  </devices>
  <!-- Any options of twinvm boot. -->
  <qemu:commandline>
    <qemu:arg value='--mode=reliable'/>
  </qemu:commandline>
</domain>
