%% @private One profile in the making, in either mode. The NIF library must be loaded.
%%
%% A session belongs to the process that starts it, and stops when that one dies.
-module(vmscope_session).

-export([start/1, drain/1, set_paused/2, stop/1]).

-export_type([session/0, options/0, capture/0]).

-type session() :: vmscope_nif:handle().
%% Other keys are the sampler's.
-type options() :: #{
    mode := sample | exact,
    %% Globs. By default every module is traced.
    modules => [binary()],
    %% Without it, every process is traced, except the owner and those in `except'.
    capture => capture(),
    except => [pid()],
    atom() => term()
}.
%% The owner is sent `{vmscope_captured, Session}' when the last of the calls has ended.
-type capture() :: #{
    function := mfa(), calls := pos_integer(), slower_than_ns => non_neg_integer()
}.

-spec start(options()) -> {ok, session()} | {error, term()}.
start(#{mode := sample} = Options) ->
    vmscope_sampler:start(Options).

%% @doc The records made since the last call. Call it often, and once more after `stop/1'.
-spec drain(session()) -> binary().
drain(Session) -> vmscope_nif:drain(Session).

-spec set_paused(session(), boolean()) -> ok.
set_paused(Session, Paused) -> vmscope_nif:set_paused(Session, Paused).

%% @doc Returns once the node is as it was. It may be called again.
-spec stop(session()) -> ok.
stop(Session) -> vmscope_nif:stop(Session).
