; The kernels of `coxa selftest`. They use no device library, so LLVM alone builds them for any target.

@tile = internal addrspace(3) global [256 x i32] undef, align 4

; Each block of 256 reverses its part of the input through LDS, and adds a value that has been through scratch.
define protected amdgpu_kernel void @reverse(ptr addrspace(1) %out, ptr addrspace(1) %in) #0 {
  %table = alloca [8 x i32], align 4, addrspace(5)
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %block = call i32 @llvm.amdgcn.workgroup.id.x()
  %first = shl i32 %block, 8
  %index = add i32 %first, %thread
  %source = getelementptr i32, ptr addrspace(1) %in, i32 %index
  %value = load i32, ptr addrspace(1) %source
  %own = getelementptr i32, ptr addrspace(3) @tile, i32 %thread
  store i32 %value, ptr addrspace(3) %own
  %row = and i32 %value, 7
  %slot = getelementptr i32, ptr addrspace(5) %table, i32 %row
  store volatile i32 %block, ptr addrspace(5) %slot
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %opposite = xor i32 %thread, 255
  %other = getelementptr i32, ptr addrspace(3) @tile, i32 %opposite
  %reversed = load i32, ptr addrspace(3) %other
  %kept = load volatile i32, ptr addrspace(5) %slot
  %sum = add i32 %reversed, %kept
  %target = getelementptr i32, ptr addrspace(1) %out, i32 %index
  store i32 %sum, ptr addrspace(1) %target
  ret void
}

; As -munsafe-fp-atomics builds it, which on some GPUs works only in coarse-grained memory.
define protected amdgpu_kernel void @add_one(ptr addrspace(1) %total) #0 {
  %old = atomicrmw fadd ptr addrspace(1) %total, float 1.0 syncscope("agent") monotonic,
      !amdgpu.no.fine.grained.memory !{}, !amdgpu.ignore.denormal.mode !{}
  ret void
}

; Sets the first word, and waits for the host to set the second.
define protected amdgpu_kernel void @greet(ptr addrspace(1) %words) #0 {
  store atomic i32 1, ptr addrspace(1) %words release, align 4
  %answer = getelementptr i32, ptr addrspace(1) %words, i32 1
  br label %wait
wait:
  %seen = load atomic i32, ptr addrspace(1) %answer acquire, align 4
  %is_set = icmp ne i32 %seen, 0
  br i1 %is_set, label %done, label %wait
done:
  ret void
}

; Ends only if all the grid's threads run at once.
define protected amdgpu_kernel void @meet(ptr addrspace(1) %count, i32 %threads) #0 {
  %old = atomicrmw add ptr addrspace(1) %count, i32 1 syncscope("agent") monotonic
  br label %wait
wait:
  call void @llvm.amdgcn.s.sleep(i32 1)
  %seen = load atomic i32, ptr addrspace(1) %count syncscope("agent") acquire, align 4
  %are_all_here = icmp eq i32 %seen, %threads
  br i1 %are_all_here, label %done, label %wait
done:
  ret void
}

; One thread has the host call a function, by the protocol that printf uses. It takes the first packet, and the wake-up
; goes through the signal's mailbox.
define protected amdgpu_kernel void @call_host(ptr addrspace(1) %out, i64 %function, i64 %argument) #1 {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %buffer_field = getelementptr i8, ptr addrspace(4) %hidden, i64 80
  %buffer = load ptr addrspace(1), ptr addrspace(4) %buffer_field
  %header = load ptr addrspace(1), ptr addrspace(1) %buffer
  %payload_field = getelementptr i64, ptr addrspace(1) %buffer, i64 1
  %payload = load ptr addrspace(1), ptr addrspace(1) %payload_field
  %signal_field = getelementptr i64, ptr addrspace(1) %buffer, i64 2
  %signal = load ptr addrspace(1), ptr addrspace(1) %signal_field
  %ready = getelementptr i64, ptr addrspace(1) %buffer, i64 4
  %mask_field = getelementptr i64, ptr addrspace(1) %buffer, i64 5
  %mask = load i64, ptr addrspace(1) %mask_field
  store i64 %function, ptr addrspace(1) %payload
  %argument_field = getelementptr i64, ptr addrspace(1) %payload, i64 1
  store i64 %argument, ptr addrspace(1) %argument_field
  ; No next packet, lane 0 alone, service 1, and the flag that it waits.
  store <6 x i32> <i32 0, i32 0, i32 1, i32 0, i32 1, i32 1>, ptr addrspace(1) %header, align 8
  %link = add i64 %mask, 1
  %empty = atomicrmw xchg ptr addrspace(1) %ready, i64 %link release
  %value_field = getelementptr i64, ptr addrspace(1) %signal, i64 1
  %rung = atomicrmw add ptr addrspace(1) %value_field, i64 1 release
  %mailbox_field = getelementptr i64, ptr addrspace(1) %signal, i64 2
  %mailbox = load ptr addrspace(1), ptr addrspace(1) %mailbox_field
  %has_mailbox = icmp ne ptr addrspace(1) %mailbox, null
  %flags = getelementptr i8, ptr addrspace(1) %header, i64 20
  br i1 %has_mailbox, label %interrupt, label %wait
interrupt:
  %event_field = getelementptr i64, ptr addrspace(1) %signal, i64 3
  %event = load i32, ptr addrspace(1) %event_field
  %wide_event = zext i32 %event to i64
  store atomic i64 %wide_event, ptr addrspace(1) %mailbox release, align 8
  %low_event = and i32 %event, 255
  call void @llvm.amdgcn.s.sendmsg(i32 1, i32 %low_event)
  br label %wait
wait:
  call void @llvm.amdgcn.s.sleep(i32 1)
  %state = load atomic i32, ptr addrspace(1) %flags acquire, align 4
  %is_served = icmp eq i32 %state, 0
  br i1 %is_served, label %done, label %wait
done:
  %result = load i64, ptr addrspace(1) %payload
  store i64 %result, ptr addrspace(1) %out
  ret void
}

define protected amdgpu_kernel void @stop() #0 {
  call void @llvm.trap()
  unreachable
}

attributes #0 = { "amdgpu-flat-work-group-size"="1,256" "amdgpu-unsafe-fp-atomics"="true"
                  "amdgpu-no-implicitarg-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-heap-ptr" }
attributes #1 = { "amdgpu-flat-work-group-size"="1,256" "amdgpu-no-heap-ptr" }
