//! What a function on the stack says about a process that waits.

#[rustfmt::skip]
const PLATFORM_APPLICATIONS: &[&str] = &[
    "asn1", "common_test", "compiler", "crypto", "debugger", "dialyzer", "diameter", "edoc", "eldap",
    "erts", "et", "eunit", "ftp", "inets", "kernel", "megaco", "mnesia", "observer", "odbc", "os_mon",
    "parsetools", "public_key", "reltool", "runtime_tools", "sasl", "snmp", "ssh", "ssl", "stdlib",
    "syntax_tools", "tftp", "tools", "wx", "xmerl",
    "eex", "elixir", "ex_unit", "iex", "logger", "mix",
];

/// Whether the application came with Erlang or Elixir.
pub fn is_platform(application: &str) -> bool {
    PLATFORM_APPLICATIONS.contains(&application)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// The user's, or a dependency's.
    Own,
    /// It starts a process, and stays at the bottom of its stack.
    Starter,
    /// Nobody is held up here, as where a server waits for a request or a connection.
    Idling,
    /// It waits for the network.
    Socket,
    /// It starts the recording of a command, in the process that boots the VM.
    Ours,
    /// Any other function of Erlang's or Elixir's.
    Platform,
}

impl Nature {
    pub fn of(module: &str, name: &str, application: Option<&str>) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match module {
            "gen_server" | "gen_statem" | "gen_event" | "gen_fsm"
                if starts(&["loop", "fetch_msg"]) =>
            {
                Self::Idling
            }
            // A VM that halts suspends the caller.
            "erlang" if starts(&["halt"]) => Self::Idling,
            "vmscope_launch" => Self::Ours,
            "sys" if starts(&["suspend_loop"]) => Self::Idling,
            "prim_inet" | "socket" if starts(&["accept"]) => Self::Idling,
            "prim_inet" | "socket" => Self::Socket,
            "proc_lib" if starts(&["init_p", "wake_up"]) => Self::Starter,
            // It runs what the user has typed.
            "erl_eval" => Self::Own,
            _ if application.is_some_and(is_platform) => Self::Platform,
            _ => Self::Own,
        }
    }
}
