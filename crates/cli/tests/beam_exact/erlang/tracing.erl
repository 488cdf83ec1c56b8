%% What the tests share.
-module(tracing).

-export([assert_clean/0, await/1, await_capture/1, rows/1, stacks/1, under/2, timeline/2]).
-export([in_folder/1, files/0, async/1, result/1, info/2]).

-include_lib("stdlib/include/assert.hrl").

%% No process, flag, pattern or session of the profiler's is left.
assert_clean() ->
    ?assertEqual(undefined, whereis(vmscope_server)),
    Traced = [new_processes | processes()],
    ?assertEqual([], [P || P <- Traced, {flags, [_ | _]} <- [erlang:trace_info(P, flags)]]),
    Functions = [on_load, {lists, seq, 2}, {stacks, first, 1}, {subject, work, 1}],
    ?assertEqual([], [F || F <- Functions, {all, [_ | _]} <- [erlang:trace_info(F, all)]]),
    ?assertEqual([], sessions()).

sessions() ->
    case code:ensure_loaded(trace) of
        {module, Trace} -> Trace:session_info(all) -- [{legacy, default}];
        {error, _} -> []
    end.

%% The answers of `trace_info', from the VM's shared tracing and from each session.
info(What, Item) ->
    [erlang:trace_info(What, Item) | [apply(trace, info, [S, What, Item]) || S <- sessions()]].

await(Condition) ->
    case catch Condition() of
        Done when Done =:= true; Done =:= ok -> ok;
        _ -> timer:sleep(2), await(Condition)
    end.

%% Returns once a capture of the function is armed.
await_capture(MFA) ->
    await(fun() -> [ours || {meta, {vmscope_nif, _}} <- info(MFA, meta)] =/= [] end).

%% Collapsed text as `[{Frames, Microseconds}]'. The first frame is the process.
rows(Text) ->
    [
        {string:split(Stack, ";", all), list_to_integer(Time)}
     || Line <- string:lexemes(unicode:characters_to_list(Text), "\n"),
        [Stack, Time] <- [string:split(Line, " ", trailing)]
    ].

stacks(Text) -> lists:usort([Frames || {[_Process | Frames], _} <- rows(Text)]).

%% The time of the stacks that end in these frames.
under(Frames, Text) -> lists:sum([Time || {Stack, Time} <- rows(Text), lists:suffix(Frames, Stack)]).

timeline(Fun, Options) ->
    ok = vmscope_nif:load(),
    {ok, Session} = vmscope_session:start(Options#{mode => exact, process => self(), timeline => true}),
    vmscope_session:apply(Session, Fun, []),
    ok = vmscope_session:stop(Session),
    vmscope_nif:take_rows(Session, 0).

%% Makes tests of the module's functions whose names end in `_case'. Each gets an empty folder
%% and a process of its own, and must leave nothing traced.
in_folder(Module) ->
    [
        {spawn, {timeout, 120, {atom_to_list(Name), fun() -> run(Module, Name) end}}}
     || {Name, 0} <- Module:module_info(exports), lists:suffix("_case", atom_to_list(Name))
    ].

run(Module, Name) ->
    {ok, Home} = file:get_cwd(),
    ok = file:make_dir(Name),
    ok = file:set_cwd(Name),
    try
        Module:Name(),
        assert_clean()
    after
        file:set_cwd(Home)
    end.

files() -> filelib:wildcard("*").

async(Fun) -> spawn_monitor(fun() -> exit({result, Fun()}) end).

result({_, Monitor}) ->
    receive
        {'DOWN', Monitor, process, _, Reason} ->
            {result, Result} = Reason,
            Result
    end.
