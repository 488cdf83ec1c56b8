%% @private One profile in the making, in either mode. The NIF library must be loaded.
%%
%% A session belongs to the process that starts it, and stops when that one dies.
-module(vmscope_session).

-export([start/1, apply/3, drain/1, set_paused/2, stop/1]).

-compile({no_auto_import, [apply/3]}).

-export_type([session/0, options/0, capture/0]).

-type session() :: vmscope_nif:handle().
%% Other keys are the sampler's.
-type options() :: #{
    mode := sample | exact,
    %% Globs. By default every module is traced.
    modules => [binary()],
    %% Without one of these two, every process is traced but the owner and those in `except'.
    %% A `process' is traced while it is in `apply/3', and so are those that it spawns.
    process => pid(),
    capture => capture(),
    except => [pid()],
    %% To be read by `vmscope_nif:take_rows/2' rather than drained.
    timeline => boolean(),
    %% Gets each trace message as `{vmscope_event, Call, Message}'.
    stream_to => pid(),
    atom() => term()
}.
%% The owner is sent `{vmscope_captured, Session}' when the last of the calls has ended.
-type capture() :: #{
    function := mfa(),
    calls := pos_integer(),
    slower_than_ns => non_neg_integer(),
    %% Gets `{vmscope_call, Call, Pid, Outcome}' for each call that is kept.
    report_to => pid(),
    %% Else the outcome is `unknown', not `{returned, Value}' or `{raised, Class, Reason}'.
    with_result => boolean(),
    %% The module is not loaded yet.
    local => true
}.

-spec start(options()) -> {ok, session()} | {error, term()}.
start(#{mode := sample} = Options) ->
    vmscope_sampler:start(Options);
start(Options) when is_map_key(timeline, Options); is_map_key(stream_to, Options) ->
    trace(Options);
start(Options) ->
    %% Where these fail, processes have only their pids and registered names, and sleep no reason.
    _ = vmscope_specimen:show(),
    _ = vmscope_exhibits:show(),
    trace(Options).

trace(#{capture := #{function := {Module, _, _} = MFA} = Capture} = Options) ->
    case {code:ensure_loaded(Module), Options} of
        {{module, _}, _} ->
            vmscope_server:start_run(Options);
        %% A program that is only booting may yet extend its path, or compile the module.
        {{error, _}, #{recorder := true}} ->
            vmscope_server:start_run(Options#{capture := Capture#{local => true}});
        {{error, _}, _} ->
            {error, {no_function, MFA}}
    end;
trace(Options) ->
    vmscope_server:start_run(Options).

%% @doc Calls `Fun' in the session's `process', which must be the caller.
-spec apply(session(), function(), [term()]) -> term().
apply(Session, Fun, Args) ->
    ok = vmscope_nif:enter(Session),
    try
        erlang:apply(Fun, Args)
    after
        vmscope_nif:leave(Session)
    end.

%% @doc The records made since the last call. Call it often, and once more after `stop/1'.
-spec drain(session()) -> binary().
drain(Session) -> vmscope_nif:drain(Session).

-spec set_paused(session(), boolean()) -> ok.
set_paused(Session, Paused) -> vmscope_nif:set_paused(Session, Paused).

%% @doc Returns once the node is as it was. It may be called again.
-spec stop(session()) -> ok.
stop(Session) ->
    ok = vmscope_nif:stop(Session),
    case whereis(vmscope_server) of
        undefined -> ok;
        Server -> vmscope_server:stop_run(Server, Session)
    end.
