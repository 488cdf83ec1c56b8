%% What the tests of the command line run.
-module(programs).

-export([stacks/1, suites/1, counted/0, requests/0, late/0, profiles/0, flame_graph/0]).

%% Each function of `stacks' in a process of its own, one after the other, beside `idle/1'.
stacks([How]) ->
    Big = stacks:big(),
    Run = fun(Name) -> tracing:async(fun() -> call(How, Name, Big) end) end,
    Idle = Run(idle),
    Names = [
        heavy_then_cheap, leaf_work, nap_then_work, five_naps, after_throw, tail_calls,
        after_recursion, parent_and_child, collects, only_busy, odd_name
    ],
    [tracing:result(Run(Name)) || Name <- Names],
    tracing:result(Idle),
    halt().

call(plain, Name, Big) -> {stacks:Name(Big)};
call(eflambe, Name, Big) -> io:put_chars(eflambe:apply({stacks, Name, [Big]}, [{return, flamegraph}])).

suites(Modules) ->
    halt(min(1, length([failed || eunit:test(Modules, [verbose]) =/= ok]))).

counted() ->
    lists:foreach(fun subject:via_local/1, lists:seq(1, 1000)),
    tracing:result(tracing:async(fun() -> register(counter, self()), subject:count(499) end)),
    subject:nap(30),
    halt().

%% Two of them are slow, and the last never ends.
requests() ->
    [subject:request(Ms) || Ms <- [0, 1000, 0, 0]],
    spawn(subject, request, [infinity]),
    timer:sleep(1000),
    halt().

%% The module is on no path when the VM starts.
late() ->
    {ok, Code} = file:read_file(filename:join(os:getenv("LATE"), "subject.beam")),
    {module, Module} = code:load_binary(subject, "subject.beam", Code),
    [Module:via_local(N) || N <- [1, 2, 3]],
    halt().

profiles() ->
    Work = fun() -> subject:request(20), subject:via_local(1) end,
    Exact = #{mode => exact, modules => [subject], output => "exact.vmscope"},
    {ok, {{2}}, "exact.vmscope"} = vmscope:profile(Work, Exact),
    {error, {cannot_write, "exact.vmscope", _}} = vmscope:profile(Work, Exact),
    {ok, {{2}}, _} = vmscope:profile(Work, Exact#{force => true}),
    {error, {bad_option, {rate, 10}}} = vmscope:profile(Work, Exact#{rate => 10}),
    Raising = [{mode, exact}, {output, <<"raised.vmscope">>}],
    {'EXIT', {oops, _}} = catch vmscope:profile(fun() -> subject:fails(oops) end, Raising),
    {ok, _, "beam-" ++ _ = Sampled} = vmscope:profile(fun() -> subject:count(100000000) end),
    ok = file:rename(Sampled, "sampled.vmscope"),
    tracing:assert_clean(),
    halt().

flame_graph() ->
    io:put_chars(eflambe:apply({subject, work, [1]}, [{return, flamegraph}])),
    halt().
