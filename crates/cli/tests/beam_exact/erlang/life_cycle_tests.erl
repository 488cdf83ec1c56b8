%% Whatever happens, the profiled code behaves as it would anyway, a profile is delivered, and
%% nothing stays traced.
-module(life_cycle_tests).

-compile([export_all, nowarn_export_all]).

-include_lib("eunit/include/eunit.hrl").

all_test_() -> tracing:in_folder(?MODULE).

graph(Fun) -> eflambe:apply({Fun, []}, [{return, flamegraph}]).

has(Frame, Text) -> lists:member(Frame, lists:append(tracing:stacks(Text))).

only_profile() ->
    [File] = tracing:files(),
    {ok, Text} = file:read_file(File),
    Text.

exception_case() ->
    try eflambe:apply({subject, fails, [oops]}) of
        Value -> error({returned, Value})
    catch
        error:oops:Stack -> ?assertMatch([{subject, fails, 1, _} | _], Stack)
    end,
    ?assert(has("subject:helper/1", only_profile())).

nested_case() ->
    Outer = graph(fun() ->
        put(inner, graph(fun() -> {subject:work(1)} end)),
        {subject:nap(2)}
    end),
    ?assertEqual({true, true}, {has("subject:work/1", Outer), has("subject:nap/1", Outer)}),
    ?assertEqual({true, false}, {has("subject:work/1", get(inner)), has("eflambe:apply/2", get(inner))}).

concurrent_case() ->
    Test = self(),
    {Pid, _} = Long = tracing:async(fun() ->
        graph(fun() -> Test ! running, receive go -> {subject:work(1)} end end)
    end),
    receive running -> ok end,
    Short = [tracing:async(fun() -> graph(fun() -> {subject:nap(N)} end) end) || N <- lists:seq(1, 8)],
    [?assert(has("subject:nap/1", tracing:result(Run))) || Run <- Short],
    Pid ! go,
    Text = tracing:result(Long),
    ?assertEqual({true, false}, {has("subject:helper/1", Text), has("subject:nap/1", Text)}).

a_finished_run_frees_its_processes_while_another_goes_on_case() ->
    Test = self(),
    {Pid, _} = Long = tracing:async(fun() -> graph(fun() -> Test ! running, receive go -> ok end end) end),
    receive running -> ok end,
    graph(fun() -> ok end),
    subject:work(1),
    ?assertEqual([{flags, []}], lists:usort(tracing:info(self(), flags))),
    ?assert(has("subject:work/1", graph(fun() -> {subject:work(1)} end))),
    Pid ! go,
    tracing:result(Long).

the_caller_notices_nothing_case() ->
    process_flag(trap_exit, true),
    self() ! mine,
    State = fun() -> process_info(self(), [messages, links, monitors, dictionary, priority]) end,
    Before = State(),
    ?assertEqual(Before, eflambe:apply({State, []})),
    timer:sleep(20),
    ?assertEqual(Before, State()).

the_caller_is_killed_case() ->
    Test = self(),
    Pid = spawn(fun() -> eflambe:apply({fun() -> Test ! {subject:work(1)}, subject:nap(infinity) end, []}) end),
    receive {{2}} -> exit(Pid, kill) end,
    tracing:await(fun() -> has("subject:work/1", only_profile()) end).

a_process_that_outlives_the_call_case() ->
    Server = eflambe:apply({erlang, spawn, [subject, serve, []]}),
    tracing:assert_clean(),
    Server ! {self(), 1},
    receive {served, 1} -> exit(Server, kill) end.

the_folder_cannot_be_written_case() ->
    ok = file:write_file("taken", ""),
    os:putenv("TMPDIR", filename:absname("spare")),
    File = eflambe:apply({subject, work, [1]}, [{output_directory, "taken/x"}, {return, filename}]),
    ?assertEqual({<<"spare">>, true}, {filename:basename(filename:dirname(File)), filelib:is_regular(File)}),
    ?assertMatch("eflambe: cannot write to taken/x: not a directory" ++ _, lists:flatten(?capturedOutput)),
    os:putenv("TMPDIR", "taken/y"),
    ?assertEqual({2}, eflambe:apply({subject, work, [1]}, [{output_directory, "taken/x"}])),
    os:unsetenv("TMPDIR").

a_module_loaded_on_the_way_case() ->
    ?assertNot(erlang:module_loaded(erl_tar)),
    ?assert(has("erl_tar:format_error/1", graph(fun() -> {erl_tar:format_error(eof)} end))),
    ?assertEqual({traced, false}, erlang:trace_info({erl_tar, format_error, 1}, traced)).

a_dirty_scheduler_is_no_sleep_case() ->
    Text = eflambe:apply({erts_debug, dirty_io, [wait, 30]}, [{return, flamegraph}]),
    ?assert(tracing:under(["erts_debug:dirty_io/2"], Text) >= 20000),
    ?assertNot(has("sleep", Text)).

%% Messages that arrive while it is preempted must not make that look like waiting for them.
a_flooded_process_never_sleeps_case() ->
    Test = self(),
    Flood = spawn_link(fun Flood() -> Test ! noise, erlang:yield(), timer:sleep(1), Flood() end),
    Text = graph(fun() -> {subject:count(100000)} end),
    unlink(Flood),
    exit(Flood, kill),
    ?assertEqual({true, false}, {has("preempted", Text), has("sleep", Text)}).

the_users_tracing_is_as_it_was_case() ->
    {module, _} = code:ensure_loaded(stacks),
    Test = self(),
    Tracer = spawn(fun Forward() -> receive Event -> Test ! Event, Forward() end end),
    Other = spawn(fun Other() -> receive go -> Test ! subject:work(1), Other() end end),
    Spec = [{[1], [], [{message, mine}]}],
    erlang:trace_pattern({subject, work, 1}, Spec, [local]),
    erlang:trace_pattern({lists, seq, 2}, true, [global]),
    erlang:trace_pattern({subject, nap, 1}, true, [{meta, Tracer}]),
    erlang:trace_pattern({stacks, first, 1}, true, [call_count]),
    erlang:trace_pattern(on_load, Spec, [global]),
    erlang:trace(Other, true, [call, {tracer, Tracer}]),
    erlang:trace(self(), true, [ports, {tracer, Tracer}]),
    Functions = [{subject, work, 1}, {lists, seq, 2}, {subject, nap, 1}, {stacks, first, 1}, on_load],
    State = fun() ->
        [erlang:trace_info(F, all) || F <- Functions] ++
            [erlang:trace_info(Pid, Item) || Pid <- [Other, Test], Item <- [flags, tracer]]
    end,
    Before = State(),

    Text = graph(fun() -> Other ! go, receive {2} -> {subject:work(2)} end end),
    ?assert(has("subject:work/1", Text)),
    Capture = tracing:async(fun() -> eflambe:capture({subject, work, 1}) end),
    tracing:await_capture({subject, work, 1}),
    Other ! go,
    {ok, [_]} = tracing:result(Capture),
    Nap = tracing:async(fun() -> eflambe:capture({subject, nap, 1}) end),
    tracing:await_capture({subject, nap, 1}),
    spawn(subject, nap, [0]),
    {ok, [_]} = tracing:result(Nap),

    ?assertEqual(Before, State()),
    Theirs = {trace, Other, call, {subject, work, [1]}, mine},
    [receive Theirs -> ok end || _ <- [during_apply, during_capture]],
    ?assertEqual(none, receive {trace, Other, _, _} = Stray -> Stray after 0 -> none end),
    [erlang:trace_pattern(F, false, Flags) || F <- Functions, Flags <- [[], [local, meta, call_count]]],
    erlang:trace(all, false, [all]),
    [exit(Pid, kill) || Pid <- [Tracer, Other]].
