/// As a recording has it.
pub const NAME: &str = "aarch64";
/// Most kernels have 48 bits or fewer. The rest give more only to a program that asks.
pub const ADDRESS_BITS: u32 = 52;

/// `x0` to `x30`, and `sp`. The number of each is that in its name.
pub const GENERAL_REGISTERS: usize = 32;
pub const FRAME_POINTER: usize = 29;
pub const LINK: usize = 30;
pub const STACK_POINTER: usize = 31;
/// The column of the unwind tables that has it.
pub const RETURN_ADDRESS: u16 = LINK as u16;
/// Where a call leaves its return address, if that is not the stack.
pub const LINK_REGISTER: Option<usize> = Some(LINK);
/// Those that unwinding restores: a frame may be based on them, and the VMs keep their state there.
/// The link register is known only in the innermost frame.
pub const PRESERVED: [usize; 12] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FRAME_POINTER, LINK];
/// For the registers that one function may save: these, `d8` to `d15`, and whether it has signed.
pub const MOST_UNWIND_RULES: usize = 24;

/// A return address of this machine's, without the signature that it may have in its upper bits.
#[inline]
pub fn without_signature(mut address: usize) -> usize {
    // SAFETY: `xpaclri` changes only this register, and nothing on a processor that cannot sign.
    unsafe { std::arch::asm!("hint #7", inout("x30") address, options(pure, nomem, nostack)) };
    address
}

#[cfg(target_os = "linux")]
impl super::Registers {
    pub fn interrupted(context: &libc::mcontext_t) -> Self {
        let register = |number| context.regs.get(number).copied().unwrap_or(context.sp) as usize;
        Self { pc: context.pc as usize, general: std::array::from_fn(register) }
    }
}
