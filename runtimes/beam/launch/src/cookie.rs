//! Whoever has a node's cookie can run anything on it, so it stays out of recordings and out of
//! the command lines that other users can list.

const HIDDEN: &str = "<hidden>";
const VARIABLES: [&str; 2] = ["ERLANG_COOKIE=", "RELEASE_COOKIE="];

/// Where the words so far leave off.
#[derive(Clone, Copy, PartialEq)]
enum Expecting {
    Nothing,
    Cookie,
    /// `-setcookie NODE COOKIE` gives one node's.
    CookieOrNode,
}

impl Expecting {
    /// Steps over a word. True if it is a cookie.
    fn is_secret(&mut self, word: &str) -> bool {
        let before = *self;
        *self = match word.rsplit(['=', '\'', '"']).next() {
            Some("-setcookie") => Self::CookieOrNode,
            Some("--cookie" | "--setcookie") => Self::Cookie,
            _ if before == Self::CookieOrNode && word.contains('@') => Self::Cookie,
            _ => Self::Nothing,
        };
        before != Self::Nothing
    }
}

/// A word may itself be a command line, as after `sh -c` or `--erl`, or code that sets a cookie.
pub fn redact(command: &mut [String]) {
    let mut expecting = Expecting::Nothing;
    for argument in command {
        if expecting != Expecting::Nothing && expecting.is_secret(argument) {
            *argument = HIDDEN.into();
            continue;
        }
        let words = argument.split_inclusive(char::is_whitespace).map(|spaced| {
            let (word, space) = spaced.split_at(spaced.trim_end().len());
            let name = VARIABLES
                .into_iter()
                .chain(["--cookie=", "--setcookie="])
                .find(|it| word.starts_with(it));
            match name {
                _ if !word.is_empty() && expecting.is_secret(word) => format!("{HIDDEN}{space}"),
                Some(name) => format!("{name}{HIDDEN}{space}"),
                None => spaced.into(),
            }
        });
        *argument = words.collect();
        if let Some((before, _)) = argument.split_once("set_cookie") {
            *argument = format!("{before}set_cookie{HIDDEN}");
        }
    }
}

/// Takes the cookie and the node's name out of flags such as `ERL_FLAGS`. Gives the rest, and the cookie.
pub fn take_from_flags(flags: &str) -> (String, Option<String>) {
    let (mut kept, mut cookie) = (Vec::new(), None);
    let (mut words, mut expecting) = (flags.split_whitespace(), Expecting::Nothing);
    while let Some(word) = words.next() {
        if expecting.is_secret(word) {
            cookie = Some(word.trim_matches(['\'', '"']).to_owned());
        } else if ["-name", "-sname"].contains(&word) {
            words.next();
        } else if expecting == Expecting::Nothing {
            kept.push(word);
        }
    }
    (kept.join(" "), cookie)
}

#[test]
fn every_way_to_give_a_cookie_is_hidden() {
    for command in [
        &["erl", "-setcookie", "s3cret", "-noshell"][..],
        &["erl", "-setcookie", "a@b", "s3cret", "-noshell"],
        &["erl", "-setcookie", "two s3cret words", "-noshell"],
        &["elixir", "--cookie", "s3cret", "-noshell"],
        &["rebar3", "shell", "--setcookie", "s3cret", "-noshell"],
        &["elixir", "--erl", "+S 1 -setcookie  s3cret", "-noshell"],
        &["sh", "-c", "RELEASE_COOKIE=s3cret bin/shop start -noshell"],
        &["env", "ERL_FLAGS=-setcookie s3cret", "erl", "-noshell"],
        &["erl", "-eval", "erlang:set_cookie(s3cret)", "-noshell"],
    ] {
        let mut words: Vec<String> = command.iter().map(|&word| word.into()).collect();
        redact(&mut words);
        let line = words.join(" ");
        assert!(!line.contains("s3cret") && line.ends_with("-noshell"), "{line}");
    }
}

#[test]
fn flags_keep_all_but_the_identity() {
    let taken = take_from_flags("-proto_dist inet_tls -sname me -setcookie 's3cret' +S 1");
    assert_eq!(taken, ("-proto_dist inet_tls +S 1".into(), Some("s3cret".into())));
}
