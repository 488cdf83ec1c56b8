%% Memory that is held in every way, beside many small processes. Sizes are in units of 8 MB.
-module(hoards).
-export([main/1, grow/0, allocate/0, init/1]).

-define(UNIT, 8000000).

main([Crowd]) ->
    start(hoarder, fun() -> [binary:copy(<<N>>, 8000) || N <- lists:seq(1, 5 * ?UNIT div 8000)] end),
    start(stateful, fun() -> lists:seq(1, ?UNIT div 16) end),
    start(forgetful, fun() -> put(cache, maps:from_keys([{N, N} || N <- lists:seq(1, 50)], lists:seq(1, ?UNIT div 128))), ok end),
    start(keeper, fun() ->
        ets:insert(ets:new(sessions, [private]), [{N, lists:seq(1, 500)} || N <- lists:seq(1, 2 * ?UNIT div 8000)]),
        ets:insert(ets:new(pictures, [private]), [{N, binary:copy(<<N>>, 8000)} || N <- lists:seq(1, 3 * ?UNIT div 8000)])
    end),
    Deaf = start(deaf, fun() -> ok end),
    [Deaf ! {job, lists:seq(1, 45)} || _ <- lists:seq(1, 2 * ?UNIT div 800)],
    %% The messages are on this one's heap.
    Slow = start(slow, fun() -> [self() ! {job, lists:seq(1, 45)} || _ <- lists:seq(1, ?UNIT div 800)], ok end),
    Shared = binary:copy(<<0>>, ?UNIT),
    [proc_lib:spawn(?MODULE, init, [Shared]) || _ <- lists:seq(1, list_to_integer(Crowd))],
    [garbage_collect(Pid) || Pid <- [Slow, self()]],
    io:format("ready~n"),
    answer().

answer() ->
    case io:get_line("") of
        eof -> halt();
        _ -> io:format("~w~n", [erlang:memory(total)])
    end,
    answer().

start(Name, Make) ->
    Parent = self(),
    Pid = spawn(fun() -> Held = Make(), garbage_collect(), Parent ! made, init(Held) end),
    register(Name, Pid),
    receive made -> Pid end.

init(Held) ->
    timer:sleep(infinity),
    {Held}.

grow() ->
    register(leaky, self()),
    Add = fun(_, Held) -> timer:sleep(10), [binary:copy(<<0>>, 100000) | Held] end,
    halt(length(lists:foldl(Add, [], lists:seq(1, 200))) - 200).

%% 1,200 MB in lists, 400 MB in tuples and 800 MB in binaries, in pieces of many sizes.
allocate() ->
    Each = fun(Make, Times) -> spawn_monitor(fun() -> repeat(Make, Times) end) end,
    Mixed = fun() -> {lists(rand:uniform(149)), tuples(rand:uniform(49))} end,
    Workers = [Each(Mixed, 1000000), Each(fun binaries/0, 10000)],
    [receive {'DOWN', Monitor, _, _, normal} -> ok end || {_, Monitor} <- Workers],
    halt().

repeat(_Make, 0) -> ok;
repeat(Make, Times) -> Make(), repeat(Make, Times - 1).

lists(Cells) -> lists(Cells, []).

lists(0, List) -> List;
lists(Cells, List) -> lists(Cells - 1, [Cells | List]).

tuples(Count) -> tuples(Count, none).

tuples(0, Tuple) -> Tuple;
tuples(Count, Tuple) -> tuples(Count - 1, {Tuple}).

binaries() -> {binary:copy(<<"0123456789">>, 8000)}.
