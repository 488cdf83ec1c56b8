//! Describes a constant of the FFI as `tostring` would, without calling into the VM.

use crate::raw::pointer_text;
use crate::structures::{CData, CType, Global, Layout, Text};

const NUMBER: u32 = 0;
const STRUCT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const VOID: u32 = 4;
const ENUM: u32 = 5;
const FUNCTION: u32 = 6;
const ATTRIBUTE: u32 = 8;

const BOOL_OR_VECTOR: u32 = 1 << 27;
const FLOATING_OR_COMPLEX: u32 = 1 << 26;
const CONST: u32 = 1 << 25;
const VOLATILE: u32 = 1 << 24;
const UNSIGNED_UNION_OR_REFERENCE: u32 = 1 << 23;
const VARIABLE_LENGTH: u32 = 1 << 20;
const QUALIFIER_ATTRIBUTE: u32 = 1;
const MOST_NESTING: usize = 32;

#[derive(Clone, Copy)]
struct Type<'a> {
    id: u16,
    info: u32,
    entry: CType<'a>,
}

impl Type<'_> {
    fn kind(self) -> u32 {
        self.info >> 28
    }

    fn has(self, flag: u32) -> bool {
        self.info & flag != 0
    }
}

/// A type, then what it points to, holds or returns, and so on.
fn chain<'a>(
    layout: &Layout,
    global: Global<'a>,
    id: u16,
) -> impl Iterator<Item = Type<'a>> + Clone {
    let find = move |id| {
        let entry = global.c_type(layout, id)?;
        Some(Type { id, info: entry.info()?, entry })
    };
    std::iter::successors(find(id), move |outer| find(outer.info as u16)).take(MOST_NESTING)
}

pub fn type_name(layout: &Layout, global: Global<'_>, id: u16) -> Option<String> {
    spell(chain(layout, global, id))
}

/// What an object of this type holds, unless its length is its own.
pub fn type_bytes(layout: &Layout, global: Global<'_>, id: u16) -> Option<usize> {
    let own = chain(layout, global, id).find(|part| part.kind() != ATTRIBUTE)?;
    Some(if own.kind() <= ENUM { own.entry.bytes()? as usize } else { size_of::<usize>() })
}

pub fn describe(layout: &Layout, global: Global<'_>, address: usize) -> Option<String> {
    let data = CData { address, memory: global.memory };
    let types = chain(layout, global, data.type_id()?);
    let own = types.clone().find(|part| part.kind() != ATTRIBUTE)?;
    let value = match own.kind() {
        // A type object is the one enum that the VM declares itself, before the program's types.
        ENUM if own.id < 32 => {
            return Some(format!(
                "ctype<{}>",
                spell(chain(layout, global, data.payload()? as u16))?
            ));
        }
        NUMBER if own.entry.bytes()? == 8 && !own.has(FLOATING_OR_COMPLEX) => {
            let unsigned = own.has(UNSIGNED_UNION_OR_REFERENCE);
            let value = data.payload()?;
            return Some(if unsigned {
                format!("{value}ULL")
            } else {
                format!("{}LL", value as i64)
            });
        }
        ENUM => (data.payload()? as i32).to_string(),
        POINTER | FUNCTION => pointer_text(data.payload()?),
        _ => pointer_text(data.payload_address()),
    };
    Some(format!("cdata<{}>: {value}", spell(types)?))
}

fn qualified(flags: u32, text: &str) -> String {
    let words = [(CONST, "const "), (VOLATILE, "volatile ")];
    words
        .iter()
        .filter(|(flag, _)| flags & flag != 0)
        .map(|(_, word)| *word)
        .chain([text])
        .collect()
}

/// A C declaration without a name, built from the outermost declarator inwards.
fn spell<'a>(mut types: impl Iterator<Item = Type<'a>> + Clone) -> Option<String> {
    let (mut declarator, mut qualifiers) = (String::new(), 0);
    loop {
        let part = types.next()?;
        let bytes = part.entry.bytes()?;
        let is_array = part.kind() == ARRAY && !part.has(BOOL_OR_VECTOR | FLOATING_OR_COMPLEX);
        if (is_array || part.kind() == FUNCTION) && declarator.starts_with(['*', '&']) {
            declarator = format!("({declarator})");
        }
        match part.kind() {
            ATTRIBUTE if part.info >> 16 & 0xff == QUALIFIER_ATTRIBUTE => qualifiers |= bytes,
            ATTRIBUTE => {}
            POINTER if part.has(UNSIGNED_UNION_OR_REFERENCE) => declarator.insert(0, '&'),
            POINTER => {
                let own = qualified(std::mem::take(&mut qualifiers) | part.info, &declarator);
                declarator = format!("*{}", own.trim_end());
            }
            FUNCTION => declarator += "()",
            ARRAY if is_array && bytes == u32::MAX => {
                declarator += if part.has(VARIABLE_LENGTH) { "[?]" } else { "[]" }
            }
            ARRAY if is_array => {
                let length = bytes.checked_div(types.clone().next()?.entry.bytes()?);
                declarator += &format!("[{}]", length.unwrap_or(0));
            }
            _ => {
                let own = if matches!(part.kind(), NUMBER | VOID) { part.info } else { 0 };
                let base = qualified(qualifiers | own, &base_name(part, bytes)?);
                return Some(format!("{base} {declarator}").trim_end().into());
            }
        }
    }
}

fn base_name(base: Type<'_>, bytes: u32) -> Option<String> {
    let flagged = base.has(UNSIGNED_UNION_OR_REFERENCE);
    let tagged = |keyword: &str| {
        let name = Text::at(base.entry.memory, base.entry.name()?);
        let name =
            name.and_then(|name| Some(String::from_utf8_lossy(name.read(&mut [0; 128])?).into()));
        Some(format!("{keyword} {}", name.unwrap_or(base.id.to_string())))
    };
    let integer = |name: &str| format!("{}{name}", if flagged { "unsigned " } else { "" });
    Some(match (base.kind(), bytes) {
        (STRUCT, _) => tagged(if flagged { "union" } else { "struct" })?,
        (ENUM, _) => tagged("enum")?,
        (VOID, _) => "void".into(),
        (NUMBER, _) if base.has(BOOL_OR_VECTOR) => "bool".into(),
        (NUMBER, 4) if base.has(FLOATING_OR_COMPLEX) => "float".into(),
        (NUMBER, 8) if base.has(FLOATING_OR_COMPLEX) => "double".into(),
        (NUMBER, _) if base.has(FLOATING_OR_COMPLEX) => "long double".into(),
        (NUMBER, 1) if flagged == (std::ffi::c_char::MIN == 0) => "char".into(),
        (NUMBER, 1) => format!("{}signed char", if flagged { "un" } else { "" }),
        (NUMBER, 2) => integer("short"),
        (NUMBER, 4) => integer("int"),
        (NUMBER, _) => format!("{}int{}_t", if flagged { "u" } else { "" }, bytes.checked_mul(8)?),
        _ => return None,
    })
}
