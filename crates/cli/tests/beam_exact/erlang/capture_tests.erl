-module(capture_tests).

-compile([export_all, nowarn_export_all]).

-include_lib("eunit/include/eunit.hrl").

all_test_() -> tracing:in_folder(?MODULE).

start(MFA, Calls, Options) ->
    Capture = tracing:async(fun() -> eflambe:capture(MFA, Calls, Options) end),
    tracing:await_capture(MFA),
    Capture.

capture(MFA, Calls, Options, Work) ->
    Capture = start(MFA, Calls, Options),
    Work(),
    {ok, Results} = tracing:result(Capture),
    Results.

graphs(MFA, Calls, Work) -> capture(MFA, Calls, [{return, flamegraph}], Work).

a_file_for_each_call_case() ->
    Files = capture({subject, work, 1}, 2, [], fun() -> [subject:work(N) || N <- [1, 2, 3]] end),
    ?assertEqual([list_to_binary(["./", File]) || File <- tracing:files()], Files),
    ?assertMatch([_, _], Files).

values_case() ->
    Work = fun() -> {subject:work(1), catch subject:work(one), subject:work(3)} end,
    Values = capture({subject, work, 1}, 3, [{return, value}], Work),
    ?assertEqual([{2}, {raised, error, badarith}, {4}], Values).

a_local_function_case() ->
    [Text] = graphs({subject, local, 1}, 1, fun() -> subject:via_local(1), subject:nap(1) end),
    Frames = ["subject:local/1", "subject:work/1", "subject:helper/1"],
    Calls = [[F || "subject:" ++ _ = F <- Stack] || Stack <- tracing:stacks(Text)],
    ?assertEqual([lists:sublist(Frames, N) || N <- [1, 2, 3]], lists:usort(Calls)).

a_function_of_the_standard_library_case() ->
    Texts = graphs({lists, seq, 2}, 3, fun() -> [lists:seq(1, N) || N <- [10, 20, 30]] end),
    ?assertEqual(lists:duplicate(3, "lists:seq/2"), [hd(hd(tracing:stacks(Text))) || Text <- Texts]).

bystanders_and_their_code_are_left_alone_case() ->
    Bystander = spawn(subject, serve, []),
    Version = subject:module_info(md5),
    graphs({subject, work, 1}, 1, fun() -> Version = subject:module_info(md5), subject:work(1) end),
    ?assertNot(erlang:check_old_code(subject)),
    Bystander ! {self(), 1},
    receive {served, 1} -> exit(Bystander, kill) end.

tail_recursion_is_one_call_in_constant_stack_case() ->
    Results = capture({subject, count, 1}, 2, [{return, value}], fun() -> subject:count(20000), subject:count(0) end),
    [{stack_size, Long}, {stack_size, Short}] = Results,
    ?assert(Long < Short + 20).

spawned_processes_and_waits_case() ->
    [Text] = graphs({subject, request, 1}, 1, fun() -> subject:request(20) end),
    ?assertMatch([_, _], lists:usort([Process || {[Process | _], _} <- tracing:rows(Text)])),
    ?assert(tracing:under(["subject:nap/1", "sleep"], Text) >= 10000),
    ?assert(tracing:under(["subject:request/1", "sleep"], Text) > 0).

calls_side_by_side_case() ->
    Work = fun() -> [spawn(subject, nap, [20]) || _ <- lists:seq(1, 50)] end,
    Texts = graphs({subject, nap, 1}, 20, Work),
    ?assertEqual(20, length(lists:usort([P || Text <- Texts, {[P | _], _} <- tracing:rows(Text)]))).

a_raw_format_case() ->
    Options = [{return, flamegraph}, {output_format, current_formatter}],
    [Bytes] = capture({subject, work, 1}, 1, Options, fun() -> subject:work(1) end),
    {Given, Events} = binary_to_term(Bytes),
    ?assertEqual(self(), proplists:get_value(pid, Given)),
    ?assertEqual([{subject, work, 1}, {subject, helper, 1}], [MFA || {_, _, call, MFA, _, _} <- Events]).

the_calling_process_is_killed_case() ->
    Work = fun() ->
        Pid = spawn(subject, nap, [infinity]),
        tracing:await(fun() -> process_info(Pid, status) =:= {status, waiting} end),
        exit(Pid, kill)
    end,
    ?assertEqual([{raised, exit, killed}], capture({subject, nap, 1}, 1, [{return, value}], Work)).

the_owner_is_killed_case() ->
    {Owner, _} = start({subject, work, 1}, 1, []),
    exit(Owner, kill),
    tracing:await(fun tracing:assert_clean/0).

a_busy_module_is_refused_but_not_another_case() ->
    First = start({subject, work, 1}, 1, []),
    ?assertEqual({error, already_mecked}, eflambe:capture({subject, nap, 1})),
    ?assertMatch([_], graphs({stacks, child, 1}, 1, fun() -> stacks:child(self()) end)),
    eflambe:apply({subject, work, [1]}),
    ?assertMatch({ok, [_]}, tracing:result(First)).

no_such_function_case() ->
    [
        ?assertEqual({error, {no_function, MFA}}, eflambe:capture(MFA))
     || MFA <- [{subject, work, 7}, {no_such_module, f, 0}]
    ].

the_module_is_loaded_again_case() ->
    Work = fun() ->
        {module, _} = code:load_file(stacks),
        tracing:await_capture({stacks, child, 1}),
        stacks:child(self())
    end,
    ?assertMatch([_], graphs({stacks, child, 1}, 1, Work)).
