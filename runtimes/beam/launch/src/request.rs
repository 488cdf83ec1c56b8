//! A request as `vmscope_request` reads it: one `key=value` to a line.

use std::fmt::Display;

use vmscope_collect::{Capture, Request, RuntimeError};
use vmscope_model::Mode;

use crate::error;

/// No atom is longer.
const LONGEST_NAME: usize = 255;

#[derive(Clone, Default)]
pub struct Encoded {
    pub text: String,
}

impl Encoded {
    pub fn put(&mut self, key: &str, value: impl Display) {
        self.text += &format!("{key}={}\n", value.to_string().replace('\n', " "));
    }

    /// One that is not set is left out.
    pub fn flag(&mut self, key: &str, is_set: bool) {
        if is_set {
            self.put(key, true);
        }
    }
}

/// For a command, which may start no BEAM. One that it does start refuses the name of a Lua function.
pub fn encode_for_launch(request: &Request) -> Result<Encoded, RuntimeError> {
    let Some(capture) = request.capture.as_ref().filter(|it| !it.has_arity()) else {
        return encode(request);
    };
    let (mut encoded, RuntimeError { message, help }) = (Encoded::default(), no_function(capture));
    encoded.put("refusal", message);
    encoded.put("help", help);
    Ok(encoded)
}

pub fn encode_inventory(request: &Request) -> Encoded {
    let mut encoded = Encoded::default();
    encoded.put("mode", "inventory");
    encoded.flag("labels", !request.no_keys);
    encoded
}

fn no_function(capture: &Capture) -> RuntimeError {
    let message =
        format!("--capture {} names no function of Erlang's or Elixir's", capture.function);
    error(message, "write it as in shop_cart:total/2, or Shop.Cart.total/2")
}

pub fn encode(request: &Request) -> Result<Encoded, RuntimeError> {
    let mut encoded = Encoded::default();
    let is_exact = request.mode == Mode::Exact;
    encoded.put("mode", if is_exact { "exact" } else { "sample" });
    encoded.put("rate", request.rate_hz);
    encoded.put("least_rate", request.least_rate_hz());
    if !is_exact && !request.modules.is_empty() {
        let help = "add --mode exact, or narrow a sampled report with --focus";
        return Err(error("--modules chooses what to trace, and sampling traces nothing", help));
    }
    for glob in request.modules.iter().flat_map(|globs| globs.split(',')) {
        encoded.put("module", module_name(glob.trim()));
    }
    if let Some(capture) = &request.capture {
        let (module, name, arity) =
            function(&capture.function).ok_or_else(|| no_function(capture))?;
        encoded.put("capture", &capture.function);
        encoded.put("capture_module", module);
        encoded.put("capture_function", name);
        encoded.put("capture_arity", arity);
        encoded.put("calls", capture.calls.unwrap_or(1));
        encoded.put("slower_than_ns", capture.slower_than.unwrap_or_default().as_nanos());
    }
    let Request { native, alloc, heap, .. } = *request;
    for (key, _) in [("native", native), ("alloc", alloc), ("heap", heap)].iter().filter(|it| it.1)
    {
        match is_exact {
            true => encoded
                .put("warning", format!("On the BEAM, --{key} has no effect in the exact mode.")),
            false => encoded.put(key, true),
        }
    }
    // The exact mode always measures waiting.
    encoded.flag("wall", request.wall && !is_exact);
    encoded.flag("census", request.census);
    Ok(encoded)
}

/// `lists:seq/2`, `Enum.map/2`, `&Enum.map/2`, `:lists.seq/2` or `'Elixir.Enum':map/2`.
fn function(text: &str) -> Option<(String, &str, u8)> {
    let (call, arity) = text.trim().trim_start_matches('&').rsplit_once('/')?;
    let colon = call.char_indices().skip(1).find(|&(_, character)| character == ':');
    let at = colon.map(|(at, _)| at).or_else(|| call.rfind('.'))?;
    let (module, name) = (module_name(&call[..at]), call[at + 1..].trim_matches(['\'', '"']));
    let is_atom = |name: &str| (1..=LONGEST_NAME).contains(&name.chars().count());
    (is_atom(&module) && is_atom(name)).then_some((module, name, arity.parse().ok()?))
}

/// The atom that a module's name, or a glob of them, stands for in either language.
fn module_name(text: &str) -> String {
    let is_alias = text.starts_with(|it: char| it.is_ascii_uppercase())
        && !matches!(text.strip_prefix("Elixir"), Some(rest) if rest.starts_with(['.', '*']));
    match is_alias {
        true => format!("Elixir.{text}"),
        false => text.trim_start_matches(':').trim_matches(['\'', '"']).into(),
    }
}

#[test]
fn functions_are_spelled_in_either_language() {
    for (text, module, name) in [
        ("lists:seq/2", "lists", "seq"),
        (":lists.seq/2", "lists", "seq"),
        ("Shop.Cart.valid?/2", "Elixir.Shop.Cart", "valid?"),
        ("&Enum.map/2", "Elixir.Enum", "map"),
        ("Elixir.Enum:map/2", "Elixir.Enum", "map"),
        ("'Elixir.Enum':'a.b'/2", "Elixir.Enum", "a.b"),
        ("'OTP-PUB-KEY':decode/2", "OTP-PUB-KEY", "decode"),
        ("ElixirLS.run/2", "Elixir.ElixirLS", "run"),
    ] {
        assert_eq!(function(text), Some((module.into(), name, 2)), "{text}");
    }
    for text in ["", "seq/2", "lists:seq", "lists:/2", "lists:seq/256", "lists:seq/x", ".a/1"] {
        assert_eq!(function(text), None, "{text}");
    }
    assert_eq!(module_name("Shop.*"), "Elixir.Shop.*");
    assert_eq!(module_name("xmerl_*"), "xmerl_*");
}
