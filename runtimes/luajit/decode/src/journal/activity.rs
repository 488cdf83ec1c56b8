//! What the native code below a sample's innermost Lua frame was doing.

use vmscope_luajit_vm::protocol::Callable;
use vmscope_model::Name;

use super::Scene;
use super::attribution::RawFrame;
use super::native::{AGENT, Code, NativeFrame};
use crate::vocabulary::activities::*;

impl Scene<'_> {
    fn routine_name(&self, code: &Code) -> Option<String> {
        let vocabulary = self.functions.vocabulary();
        let helper =
            code.function.and_then(|start| vocabulary.helpers_by_address.get(&(start as u64)));
        helper.map(Name::to_string).or_else(|| self.names.symbol(code.library, code.address))
    }

    /// `routines` is innermost first. `called` is the helper that a trace has called, which may
    /// have jumped to another.
    pub fn activity(
        &self,
        routines: &[NativeFrame],
        called: Option<Code>,
        frames: &[RawFrame],
    ) -> Option<Name> {
        let NativeFrame::Code(leaf) =
            routines.iter().find(|it| !matches!(it, NativeFrame::Entry(_)))?
        else {
            return Some(GENERATED.into());
        };
        let code = |frame: &NativeFrame| {
            if let NativeFrame::Code(code) = frame { Some(*code) } else { None }
        };
        let mut chain = Vec::from_iter(routines.iter().filter_map(code));
        chain.extend(
            called.filter(|called| chain.last().is_some_and(|it| it.function != called.function)),
        );
        let symbols =
            Vec::from_iter(chain.iter().map(|code| self.routine_name(code).unwrap_or_default()));
        let outermost = |table: fn(&str) -> Option<&'static str>| {
            symbols.iter().enumerate().rev().find_map(|(depth, symbol)| match table(symbol)? {
                // It calls others only when the table is full.
                ADDING_KEY if depth > 0 => Some(REHASHING),
                activity => Some(activity),
            })
        };
        let top = frames.last();
        let name = top.and_then(|top| self.functions.native_name(top.function));
        let in_whole = match name.as_deref().and_then(of_whole_builtin) {
            Some(MATCHING) if outermost(of_routine) == Some(SEARCHING) => None,
            other => other,
        };
        let vm =
            self.libraries.library_at(self.libraries.interpreter.start).map(|(library, _)| library);
        let is_vms = |code: &Code| Some(code.library) == vm;
        let by_caller = || match (top?.function.unpack()?, frames) {
            (Callable::Lua(_), [.., caller, _]) if self.is_in_callback(caller, top?) => {
                Some(FFI_CALLBACK)
            }
            // Where the VM is a part of its host, a function that the FFI has called is in the same file.
            (Callable::Builtin(_), _) if name.as_deref() == Some("ffi.meta.__call") => {
                (is_vms(leaf)
                    && symbols.iter().all(|it| {
                        it.is_empty() || it.starts_with("lj_") || it.starts_with("ccall_")
                    }))
                .then_some(FFI_CALL)
            }
            (Callable::Builtin(_), _) => {
                of_builtin(name.as_deref()?).filter(|_| is_vms(leaf) || symbols[0].is_empty())
            }
            (Callable::Lua(_), _) if called.is_none() => {
                // A trace's call that leads straight into another library is the FFI's.
                let may_be_vms = |it: &&str| symbols[0].is_empty() && *it != CALLING;
                of_bytecode(self.functions.instruction(top?.function, top?.pc)?.0)
                    .filter(|it| chain.last().is_some_and(is_vms) || may_be_vms(it))
            }
            _ => None,
        };
        let is_ours = |code: &Code| self.names.library_name(code.library).starts_with(AGENT);
        if chain.iter().find(|it| is_vms(it) || is_ours(it)).is_some_and(is_ours) {
            return Some(RECORDING.into());
        }
        let in_vm = in_whole.or_else(|| outermost(of_routine)).or_else(by_caller);
        let in_vm = in_vm.or_else(|| outermost(of_general_routine).filter(|_| is_vms(leaf)));
        Some(in_vm.map_or_else(
            || {
                // A library's inner functions often have no symbol, and the one that was called has.
                let own =
                    chain.iter().zip(&symbols).take_while(|(code, _)| code.library == leaf.library);
                let named =
                    own.filter(|(code, _)| !is_vms(code)).find(|(_, symbol)| !symbol.is_empty());
                let code = named.map_or(leaf, |(code, _)| code);
                self.names.activity(code.library, code.address)
            },
            Name::from,
        ))
    }

    /// The VM converts a callback's arguments before its first instruction, and its result after the last.
    fn is_in_callback(&self, caller: &RawFrame, callee: &RawFrame) -> bool {
        let opcode =
            self.functions.instruction(callee.function, callee.pc).map_or("RET", |(it, _)| it);
        self.functions.native_name(caller.function).is_some_and(|it| it == "ffi.meta.__call")
            && (opcode.starts_with("RET") || opcode.starts_with("FUNC"))
    }
}
