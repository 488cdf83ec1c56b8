//! Atoms and local pids, which are single words that stay valid outside their environment.

use std::{ptr, slice};

use rustler::sys::{enif_get_tuple, enif_get_uint};
use rustler::types::tuple::make_tuple;
use rustler::{Atom, Encoder, Env, Term};

pub mod atoms {
    rustler::atoms! {
        call, return_to, return_from, exception_from, in_ = "in", out, spawned, exit, register,
        gc_minor_start, gc_minor_end, gc_major_start, gc_major_end,
        trace_status, trace, discard, remove, match_spec_result, extra, trace_ts, cp,
        vmscope_nif, vmscope_event, vmscope_call, captured, returned, raised, unknown, proc_lib,
    }
}

/// An atom or a local pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(usize);

impl Word {
    pub fn of(term: Term<'_>) -> Self {
        Self(term.as_c_arg())
    }

    pub fn number(self) -> usize {
        self.0
    }

    /// An atom's name, or a pid as the shell prints it.
    pub fn text(self, env: Env<'_>) -> String {
        const SMALL_ATOM_UTF8: u8 = 119;
        let term = self.encode(env);
        if !term.is_atom() {
            return format!("{term:?}");
        }
        // Before OTP 26, only the external format gives a name outside Latin-1.
        term.atom_to_string().unwrap_or_else(|_| {
            let external = term.to_binary();
            let header = if external[1] == SMALL_ATOM_UTF8 { 3 } else { 4 };
            String::from_utf8_lossy(&external[header..]).into_owned()
        })
    }
}

impl From<Atom> for Word {
    fn from(atom: Atom) -> Self {
        Self(atom.as_c_arg())
    }
}

impl Encoder for Word {
    fn encode<'a>(&self, env: Env<'a>) -> Term<'a> {
        // SAFETY: atoms and local pids belong to no environment.
        unsafe { Term::new(env, self.0) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mfa {
    pub module: Word,
    pub name: Word,
    pub arity: u8,
}

impl Mfa {
    /// `None` for the `undefined` and `0` by which the VM says that there is no function.
    #[inline]
    pub fn read(term: Term<'_>) -> Option<Self> {
        let env = term.get_env().as_c_arg();
        let (mut length, mut elements, mut arity) = (0, ptr::null(), 0);
        // SAFETY: the term belongs to `env`, and the VM has said that there are three elements.
        unsafe {
            if enif_get_tuple(env, term.as_c_arg(), &mut length, &mut elements) == 0 || length != 3
            {
                return None;
            }
            let elements = slice::from_raw_parts(elements, 3);
            (enif_get_uint(env, elements[2], &mut arity) != 0).then(|| Self {
                module: Word(elements[0]),
                name: Word(elements[1]),
                arity: arity as u8,
            })
        }
    }

    /// Stands for the function where there is room for one word only.
    pub fn key(self) -> usize {
        let (module, name) = (self.module.0, self.name.0);
        module.rotate_left(usize::BITS / 2) ^ name ^ usize::from(self.arity).rotate_right(8)
    }
}

impl Encoder for Mfa {
    fn encode<'a>(&self, env: Env<'a>) -> Term<'a> {
        make_tuple(env, &[self.module.encode(env), self.name.encode(env), self.arity.encode(env)])
    }
}
