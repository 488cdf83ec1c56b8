/// As a recording has it.
pub const NAME: &str = "x86_64";
pub const ADDRESS_BITS: u32 = 47;

pub const GENERAL_REGISTERS: usize = 16;
pub const RDX: usize = 1;
pub const RBX: usize = 3;
pub const RBP: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const R14: usize = 14;
/// The column of the unwind tables that has it.
pub const RETURN_ADDRESS: u16 = 16;
/// Where a call leaves its return address, if that is not the stack.
pub const LINK_REGISTER: Option<usize> = None;
/// Those that unwinding restores: a frame may be based on them, and the VMs keep their state there.
pub const PRESERVED: [usize; 3] = [RBX, RBP, R14];
/// For the registers that one function may save.
pub const MOST_UNWIND_RULES: usize = 20;

/// This processor signs no return address.
pub fn without_signature(address: usize) -> usize {
    address
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
impl super::Registers {
    pub fn interrupted(context: &libc::mcontext_t) -> Self {
        use libc::*;
        let first = [REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP];
        let place =
            |number: usize| first.get(number).map_or_else(|| number - 8, |place| *place as usize);
        let general = std::array::from_fn(|number| context.gregs[place(number)] as usize);
        Self { pc: context.gregs[REG_RIP as usize] as usize, general }
    }
}
