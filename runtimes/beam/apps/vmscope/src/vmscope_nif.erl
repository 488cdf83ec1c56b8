%% @private The native functions, and the `erl_tracer' of the exact mode.
-module(vmscope_nif).

-export([load/0, load/1]).
-export([start_sampler/1, drain/1, set_paused/2, stop/1, now_ns/0]).
-export([study/1, has_studied/0, has_symbols/0, rehearse_dirty_nif/0, identify/2]).
-export([study_exhibits/1, knows_processes/0, knows_heaps/0, identity/1]).
-export([weigh_dictionary/1, weigh_message/1, take_crowded/1, is_paused/1]).
-export([connect/0, forward/2]).
-export([enabled/3, trace/5, start_tracer/2, follow/3, enter/1, leave/1, shows/2, take_strays/1]).
-export([needs_source/2, source_in/2, warn/3, take_rows/2, event_count/0, forget_retired/0]).
-export([observe_layout/3, adopt_layout/1, distrust_layout/0, has_layout/0]).
-export([create_recording/1, append_records/3]).

-export_type([handle/0, row/0, frame/0]).

-type handle() :: reference().
%% A stretch of one process's time. Its stack is innermost first.
-type row() :: {pid(), [frame()], Microseconds :: pos_integer()}.
-type frame() :: mfa() | sleep | preempted | garbage_collect | untraced | truncated.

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

-spec start_tracer(Id :: pos_integer(), map()) -> handle().
start_tracer(_Id, _Options) -> ?NATIVE.

-spec enabled(atom(), integer(), pid() | port() | undefined) -> trace | discard | remove.
enabled(_Tag, _State, _Tracee) -> ?NATIVE.

-spec trace(atom(), integer(), pid(), term(), map()) -> ok.
trace(_Tag, _State, _Tracee, _Subject, _Options) -> ?NATIVE.

-spec follow(handle(), pid(), RegisteredName :: [atom()]) -> ok.
follow(_Handle, _Pid, _Name) -> ?NATIVE.

%% @doc What the session's `process' does counts only between this and `leave/1'.
-spec enter(handle()) -> ok.
enter(_Handle) -> ?NATIVE.

-spec leave(handle()) -> ok.
leave(_Handle) -> ?NATIVE.

-spec shows(handle(), module()) -> boolean().
shows(_Handle, _Module) -> ?NATIVE.

%% @doc The modules that were called since the last time, and that the session does not show.
-spec take_strays(handle()) -> [module()].
take_strays(_Handle) -> ?NATIVE.

%% @doc Whether the session may name the module's functions without their file, as a tracer does.
-spec needs_source(handle(), module()) -> boolean().
needs_source(_Handle, _Module) -> ?NATIVE.

%% @doc The source's path in a module's uncompressed code. Empty if there is none.
-spec source_in(Module :: binary(), Code :: binary()) -> binary().
source_in(_Module, _Code) -> ?NATIVE.

-spec warn(handle(), Code :: binary(), Message :: binary()) -> ok.
warn(_Handle, _Code, _Message) -> ?NATIVE.

%% @doc The timeline of a captured call that has ended, or with 0, of a session that has.
-spec take_rows(handle(), Call :: non_neg_integer()) -> [row()].
take_rows(_Handle, _Call) -> ?NATIVE.

%% @doc How many trace events there have been, in all sessions.
-spec event_count() -> non_neg_integer().
event_count() -> ?NATIVE.

-spec forget_retired() -> ok.
forget_retired() -> ?NATIVE.

-spec observe_layout(pos_integer(), 0..3, non_neg_integer()) -> boolean().
observe_layout(_ProcessBytes, _Priority, _StackWords) -> ?NATIVE.

-spec adopt_layout(pos_integer()) -> boolean().
adopt_layout(_MarkerWords) -> ?NATIVE.

-spec distrust_layout() -> boolean().
distrust_layout() -> ?NATIVE.

-spec has_layout() -> boolean().
has_layout() -> ?NATIVE.

-spec create_recording(map()) -> {ok, reference()} | {error, binary()}.
create_recording(_Description) -> ?NATIVE.

%% @doc Gives `nil', or why it failed.
-spec append_records(reference(), binary(), IsLast :: boolean()) -> nil | binary().
append_records(_Recording, _Records, _IsLast) -> ?NATIVE.

-spec drain(handle()) -> binary().
drain(_Handle) -> ?NATIVE.

-spec set_paused(handle(), boolean()) -> ok.
set_paused(_Handle, _Paused) -> ?NATIVE.

-spec stop(handle()) -> ok.
stop(_Handle) -> ?NATIVE.

%% @doc The clock of the records' timestamps.
-spec now_ns() -> non_neg_integer().
now_ns() -> ?NATIVE.

%% @doc Gives `nil', or why this VM cannot be sampled.
-spec study(Specimen :: map()) -> nil | binary().
study(_Specimen) -> ?NATIVE.

-spec has_studied() -> boolean().
has_studied() -> ?NATIVE.

%% @doc Whether the VM's executable names the C functions that the sampler looks for.
-spec has_symbols() -> boolean().
has_symbols() -> ?NATIVE.

-spec rehearse_dirty_nif() -> {}.
rehearse_dirty_nif() -> ?NATIVE.

%% @doc A process's number, and the record that says who it is. Each list has at most one element.
-spec identify(
    pid(), {pid(), Name :: [atom()], mfa(), Declared :: [term()], Label :: [term()], Leader :: pid()}
) -> {non_neg_integer(), binary()}.
identify(_Pid, _Traits) -> ?NATIVE.

%% @doc Gives `nil', or the check that has failed.
-spec study_exhibits(Exhibits :: map()) -> nil | binary().
study_exhibits(_Exhibits) -> ?NATIVE.

-spec knows_processes() -> boolean().
knows_processes() -> ?NATIVE.

-spec knows_heaps() -> boolean().
knows_heaps() -> ?NATIVE.

%% @doc A process's number and who it is, without waking it. Empty if it has gone.
-spec identity(pid()) -> {non_neg_integer(), binary()}.
identity(_Pid) -> ?NATIVE.

-spec weigh_dictionary(pid()) -> Bytes :: non_neg_integer().
weigh_dictionary(_Pid) -> ?NATIVE.

%% @doc The mean size of a process's messages, and of the binaries that only they refer to.
-spec weigh_message(pid()) -> {Bytes :: non_neg_integer(), Binaries :: non_neg_integer()}.
weigh_message(_Pid) -> ?NATIVE.

%% @doc The processes whose mailbox may have been long since the last call.
-spec take_crowded(handle()) -> [pid()].
take_crowded(_Handle) -> ?NATIVE.

-spec is_paused(handle()) -> boolean().
is_paused(_Handle) -> ?NATIVE.

-spec connect() -> boolean().
connect() -> ?NATIVE.

-spec forward(handle() | nil, binary()) -> on | paused | off.
forward(_Handle, _Notes) -> ?NATIVE.
