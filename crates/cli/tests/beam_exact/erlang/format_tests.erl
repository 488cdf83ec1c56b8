%% eflambe's options, formats, file names and return values.
-module(format_tests).

-compile([export_all, nowarn_export_all]).

-include_lib("eunit/include/eunit.hrl").

-define(WORK, {subject, work, [1]}).

all_test_() -> tracing:in_folder(?MODULE).

graph(What, Options) -> eflambe:apply(What, [{return, flamegraph} | Options]).

defaults_case() ->
    Before = os:system_time(microsecond),
    ?assertEqual({2}, eflambe:apply(?WORK)),
    [File] = tracing:files(),
    {Time, "-eflambe-output.bggg"} = string:to_integer(File),
    ?assert(abs(Time - Before) < 100000000),
    ?assertEqual("Output filename: ./" ++ File ++ "\n", lists:flatten(?capturedOutput)),
    {ok, Text} = file:read_file(File),
    ?assertEqual([pid_to_list(self())], lists:usort([hd(Row) || {Row, _} <- tracing:rows(Text)])),
    ?assert(lists:member(["subject:work/1", "subject:helper/1"], tracing:stacks(Text))),
    ?assertEqual(ok, application:stop(eflambe)).

return_case() ->
    ?assertNotEqual([], tracing:rows(graph({fun subject:work/1, [1]}, []))),
    ?assertEqual([], tracing:files()),
    File = eflambe:apply(?WORK, [{return, filename}, {return, value}, {output_directory, <<"a/b">>}]),
    ?assertMatch(<<"a/b/", _/binary>>, File),
    ?assert(filelib:is_regular(File)).

rows_are_in_time_order_case() ->
    {module, _} = code:ensure_loaded(timer),
    Text = graph({fun() -> {subject:nap(2), timer:sleep(2), subject:nap(2)} end, []}, []),
    Sleepers = [F || {Row, _} <- tracing:rows(Text), ["sleep", F | _] <- [lists:reverse(Row)]],
    ?assertEqual(["subject:nap/1", "timer:sleep/1", "subject:nap/1"], Sleepers).

a_long_timeline_is_coarsened_case() ->
    Loop = fun Loop(0) -> subject:nap(5); Loop(N) -> subject:work(N), Loop(N - 1) end,
    Rows = tracing:timeline(fun() -> subject:nap(5), Loop(150000) end, #{}),
    ?assert(length(Rows) < 70000),
    ?assertMatch([First, Last] when First < 10 andalso Last > length(Rows) - 10, [
        Place
     || {Place, {_, [sleep | _], _}} <- lists:enumerate(Rows)
    ]).

deep_stacks_are_cut_case() ->
    Rows = tracing:timeline(fun() -> subject:ping(2000) end, #{}),
    [Deepest | _] = lists:sort(fun(A, B) -> length(A) >= length(B) end, [S || {_, S, _} <- Rows]),
    ?assert(lists:member(truncated, Deepest) andalso length(Deepest) < 1030),
    ?assertMatch({_, [_, {subject, ping, 1}, _], _}, lists:last([R || {_, [{_, _, _}, _, _], _} = R <- Rows])).

svg_case() ->
    File = eflambe:apply({subject, 'λ<&>', []}, [{output_format, svg}, {return, filename}]),
    ?assertEqual(<<".svg">>, filename:extension(File)),
    Texts = fun
        ({characters, Text}, _, Seen) -> [Text | Seen];
        (_, _, Seen) -> Seen
    end,
    {ok, Seen, _} = xmerl_sax_parser:file(binary_to_list(File), [{event_fun, Texts}, {event_state, []}]),
    Names = [hd(string:split(Text, " (")) || Text <- Seen],
    ?assertEqual([], [pid_to_list(self()), "subject:λ<&>/0", "subject:nap/1", "sleep"] -- Names).

plain_case() ->
    File = eflambe:apply(?WORK, [{output_format, plain}, {return, filename}]),
    ?assertEqual(<<".txt">>, filename:extension(File)),
    {ok, Text} = file:read_file(File),
    Call = ",call,{subject,helper,1},{cp,{subject,work,1}},{\\d+,\\d+,\\d+}}$",
    ?assertMatch({match, _}, re:run(Text, ["^{trace_ts,", pid_to_list(self()), Call], [multiline])).

%% The VM's own tracer is the reference.
a_formatter_gets_real_trace_messages_case() ->
    Work = fun() -> {subject:request(2), garbage_collect()} end,
    {Options, Ours} = binary_to_term(graph({Work, []}, [{output_format, current_formatter}, {own, 1}])),
    ?assertEqual([], [{pid, self()}, {own, 1}, {return, flamegraph}] -- Options),
    {Pid, Monitor} = spawn_monitor(fun() -> receive go -> Work() end end),
    erlang:trace_pattern({subject, '_', '_'}, [{'_', [], [{message, {{cp, {caller}}}}]}], [local]),
    Flags = [call, return_to, running, procs, garbage_collection, arity, timestamp, set_on_spawn],
    erlang:trace(Pid, true, Flags),
    Pid ! go,
    receive {'DOWN', Monitor, _, _, _} -> ok end,
    erlang:trace_pattern({subject, '_', '_'}, false, [local]),
    Delivered = erlang:trace_delivered(all),
    receive {trace_delivered, all, Delivered} -> ok end,
    {messages, Theirs} = process_info(self(), messages),
    ?assertEqual(shapes(Theirs), shapes(Ours)).

shapes(Events) ->
    lists:usort([shape(Event) || Event <- Events, not lists:member(element(3, Event), [gc_minor_start, gc_minor_end])]).

shape({trace_ts, _, call, {_, _, Arity}, {cp, _}, {_, _, _}}) when is_integer(Arity) -> call;
shape({trace_ts, _, Tag, [{_, _} | _] = Statistics, {_, _, _}}) -> {Tag, proplists:get_keys(Statistics)};
shape(Event) -> {element(3, Event), tuple_size(Event)}.

an_older_formatter_writes_its_own_file_case() ->
    File = eflambe:apply(?WORK, [{output_format, older_formatter}, {return, filename}]),
    {ok, Bytes} = file:read_file(File),
    {Options, Tags} = binary_to_term(Bytes),
    ?assertEqual({<<".old">>, self()}, {filename:extension(File), proplists:get_value(pid, Options)}),
    ?assertEqual([call, call, return_to, return_to], [T || T <- Tags, T =:= call orelse T =:= return_to]),
    ?assertMatch({_, [_ | _]}, binary_to_term(graph(?WORK, [{output_format, older_formatter}]))),
    ?assertMatch([_], tracing:files()).

replay(Module, State) ->
    Pid = list_to_pid("<0.87.0>"),
    [F, G, H] = [{m, Name, 1} || Name <- [f, g, h]],
    Events = [
        {trace_ts, Pid, call, F, {cp, undefined}, {0, 1, 0}},
        {trace_ts, Pid, call, G, {cp, F}, {0, 1, 1}},
        {trace_ts, Pid, call, G, {cp, G}, {0, 1, 2}},
        {trace_ts, Pid, call, H, {cp, F}, {0, 1, 3}},
        {trace_ts, Pid, link, self(), {0, 1, 4}},
        nonsense,
        {trace_ts, Pid, out, H, {0, 1, 6}},
        {trace_ts, Pid, in, H, {0, 2, 6}},
        {trace_ts, Pid, return_to, F, {0, 2, 10}},
        {trace_ts, Pid, gc_minor_start, [], {0, 2, 15}},
        {trace_ts, Pid, gc_minor_end, [], {0, 2, 21}}
    ],
    lists:foldl(fun(Event, S) -> element(2, Module:handle_trace_event(Event, S)) end, State, Events).

the_built_in_formatter_can_be_called_in_both_ways_case() ->
    Expected = <<
        "<0.87.0>;m:f/1 1\n"
        "<0.87.0>;m:f/1;m:g/1 2\n"
        "<0.87.0>;m:f/1;m:g/1;m:h/1 3\n"
        "<0.87.0>;m:f/1;m:g/1;m:h/1;sleep 1000000\n"
        "<0.87.0>;m:f/1;m:g/1;m:h/1 4\n"
        "<0.87.0>;m:f/1 5\n"
        "<0.87.0>;m:f/1;garbage_collect 6\n"
    >>,
    Options = [{pid, list_to_pid("<0.87.0>")}],
    {ok, Current} = eflambe_brendan_gregg:init(Options),
    {ok, Text} = eflambe_brendan_gregg:finalize(return, replay(eflambe_brendan_gregg, Current)),
    ?assertEqual(Expected, iolist_to_binary(Text)),
    {ok, Older} = eflambe_brendan_gregg:init(<<"out.bggg">>, Options),
    {ok, Done} = eflambe_brendan_gregg:finalize(Options, replay(eflambe_brendan_gregg, Older)),
    ?assertEqual({ok, Expected}, file:read_file("out.bggg")),
    ?assertError({badmatch, {error, eexist}}, eflambe_brendan_gregg:finalize(Options, Done)).

open_case() ->
    ok = file:write_file("speedscope", "#!/bin/sh\ncp \"$1\" opened\n"),
    ok = file:change_mode("speedscope", 8#700),
    Path = os:getenv("PATH"),
    os:putenv("PATH", filename:absname("") ++ ":" ++ Path),
    eflambe:apply(?WORK, [{open, 'touch opened;'}]),
    ?assertNot(filelib:is_file("opened")),
    File = eflambe:apply(?WORK, [{open, speedscope}, {output_directory, "it's $HOME"}, {return, filename}]),
    os:putenv("PATH", Path),
    ?assertEqual(file:read_file(File), file:read_file("opened")).

an_unknown_format_is_refused_before_the_call_case() ->
    What = {fun() -> put(called, true) end, []},
    ?assertError({bad_option, {output_format, perf}}, eflambe:apply(What, [{output_format, perf}])),
    ?assertEqual(undefined, get(called)).
