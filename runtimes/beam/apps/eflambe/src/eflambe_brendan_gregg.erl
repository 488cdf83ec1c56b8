%% @doc Collapsed stacks in time order: `<0.87.0>;m:f/1;m:g/2;sleep MICROSECONDS'.
%%
%% It is a formatter of both generations. After `init/2', `finalize/2' creates the file, and
%% fails if there is one.
-module(eflambe_brendan_gregg).
-behaviour(eflambe_output_formatter).

-export([extension/0, init/1, init/2, handle_trace_event/2, finalize/2]).
-export([writer/1, label/1]).

-export_type([state/0]).

-record(state, {
    filename :: file:filename_all() | undefined,
    options :: eflambe:options(),
    replay = eflambe_replay:new() :: eflambe_replay:replay()
}).

-opaque state() :: #state{}.

-spec extension() -> {ok, binary()}.
extension() -> {ok, <<"bggg">>}.

-spec init(eflambe:options()) -> {ok, state()}.
init(Options) -> {ok, #state{options = Options}}.

-spec init(file:filename_all(), eflambe:options()) -> {ok, state()}.
init(Filename, Options) -> {ok, #state{filename = Filename, options = Options}}.

-spec handle_trace_event(term(), state()) -> {ok, state()}.
handle_trace_event(Event, #state{replay = Replay} = State) ->
    {ok, State#state{replay = eflambe_replay:event(Event, Replay)}}.

-spec finalize(return | file | eflambe:options(), state()) -> {ok, iodata() | state()}.
finalize(Options, #state{filename = Filename} = State) when Filename =/= undefined ->
    ok = file:write_file(Filename, text(Options ++ State#state.options, State), [exclusive]),
    {ok, State};
finalize(_How, #state{options = Options} = State) ->
    {ok, text(Options, State)}.

text(Options, #state{replay = Replay}) ->
    Writer = writer(eflambe_replay:rows(Replay, Options)),
    lists:reverse(Writer(fun(Line, Lines) -> [Line | Lines] end, [])).

%% @private
-spec writer([vmscope_nif:row()]) -> eflambe_output:writer().
writer(Rows) ->
    fun(Write, Acc) -> write(Rows, #{}, Write, Acc) end.

write([], _Labels, _Write, Acc) ->
    Acc;
write([{Pid, Stack, Time} | Rows], Known, Write, Acc) ->
    {Frames, Labels} = frames(Stack, Known, [$\s, integer_to_binary(Time), $\n]),
    write(Rows, Labels, Write, Write([pid_to_list(Pid) | Frames], Acc)).

frames([], Labels, Line) ->
    {Line, Labels};
frames([Frame | Callers] = Stack, Labels, Line) ->
    case Labels of
        #{Frame := Label} -> frames(Callers, Labels, [$;, Label | Line]);
        #{} -> frames(Stack, Labels#{Frame => label(Frame)}, Line)
    end.

%% @private A frame's name, without the characters that would end the frame or the row.
-spec label(vmscope_nif:frame()) -> binary().
label({Module, Name, Arity}) ->
    <<(label(Module))/binary, $:, (label(Name))/binary, $/, (integer_to_binary(Arity))/binary>>;
label(Atom) ->
    <<<<(escape(Character))/utf8>> || Character <- atom_to_list(Atom)>>.

escape($;) -> $:;
escape(Control) when Control < $\s; Control >= 127, Control < 160 -> $\s;
escape(Character) -> Character.
