%% @private The native functions, and the `erl_tracer' of the exact mode.
-module(vmscope_nif).

-export([load/0, load/1]).
-export([start_sampler/1, drain/1, set_paused/2, stop/1, now_ns/0]).
-export([unnamed_processes/1, connect/0, forward/2]).

-export_type([handle/0]).

-type handle() :: reference().

-define(NATIVE, erlang:nif_error(not_loaded)).

%% @doc Loads the library in the application's `priv', unless one is loaded.
-spec load() -> ok | {error, {nif, string()}}.
load() ->
    case code:which(?MODULE) of
        Beam when is_list(Beam) ->
            load(filename:join([filename:dirname(filename:dirname(Beam)), "priv", ?MODULE]));
        _ ->
            load(?MODULE_STRING)
    end.

%% @doc `Library' is a path without its extension.
-spec load(file:filename()) -> ok | {error, {nif, string()}}.
load(Library) ->
    case erlang:load_nif(Library, 0) of
        ok -> ok;
        {error, {reload, _}} -> ok;
        {error, {_, Text}} -> {error, {nif, Text}}
    end.

-spec start_sampler(vmscope_session:options()) -> {ok, handle()} | {error, binary()}.
start_sampler(_Options) -> ?NATIVE.

-spec drain(handle()) -> binary().
drain(_Handle) -> ?NATIVE.

-spec set_paused(handle(), boolean()) -> ok.
set_paused(_Handle, _Paused) -> ?NATIVE.

-spec stop(handle()) -> ok.
stop(_Handle) -> ?NATIVE.

%% @doc The clock of the records' timestamps.
-spec now_ns() -> non_neg_integer().
now_ns() -> ?NATIVE.

-spec unnamed_processes(handle()) -> [{non_neg_integer(), pid()}].
unnamed_processes(_Handle) -> ?NATIVE.

-spec connect() -> boolean().
connect() -> ?NATIVE.

-spec forward(handle() | nil, binary()) -> on | paused | off.
forward(_Handle, _Notes) -> ?NATIVE.
