/*
 * dlsym and dlvsym. glibc finds the caller from the return address, so the real function must be
 * reached by a jump, and C cannot promise one. On other architectures they are not wrapped.
 */
	.text

#if defined(__x86_64__)
.macro trampoline name, router
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
	endbr64
	.irp register, rdi, rsi, rdx
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
	call \router
	.irp register, rdx, rsi, rdi
	pop %\register
	.cfi_adjust_cfa_offset -8
	.endr
	jmp *%rax
	.cfi_endproc
	.size \name, . - \name
.endm
#elif defined(__aarch64__)
.macro trampoline name, router
	.globl \name
	.type \name, %function
	.p2align 2
\name:
	.cfi_startproc
	hint #34 /* bti c */
	stp x29, x30, [sp, #-48]!
	.cfi_adjust_cfa_offset 48
	.cfi_rel_offset x29, 0
	.cfi_rel_offset x30, 8
	mov x29, sp
	stp x0, x1, [sp, #16]
	str x2, [sp, #32]
	bl \router
	mov x16, x0
	ldr x2, [sp, #32]
	ldp x0, x1, [sp, #16]
	ldp x29, x30, [sp], #48
	.cfi_adjust_cfa_offset -48
	.cfi_restore x29
	.cfi_restore x30
	br x16
	.cfi_endproc
	.size \name, . - \name
.endm
#endif

#if defined(__x86_64__) || defined(__aarch64__)
	trampoline dlsym, rt_route_dlsym
	trampoline dlvsym, rt_route_dlvsym
#endif

	.section .note.GNU-stack, "", %progbits
