%% Clients that queue behind one saturated server, beside idle ones. They time their own waits, and
%% each line of input is answered with those times in microseconds.
-module(counter).
-export([main/1, init/1, handle_call/3, handle_cast/2]).

main([Idle]) ->
    {ok, _} = gen_server:start({local, till}, ?MODULE, [], []),
    {ok, Porter} = gen_server:start(?MODULE, [], []),
    [{ok, _} = gen_server:start(?MODULE, [], []) || _ <- lists:seq(1, list_to_integer(Idle))],
    [spawn(fun() -> receive stop -> ok end end) || _ <- lists:seq(1, 20)],
    Times = counters:new(3, []),
    %% Monitors that are older and newer than a call's must not be taken for it.
    [spawn(fun() -> monitor(process, init), shop(Porter, Times) end) || _ <- lists:seq(1, 8)],
    io:format("ready~n"),
    answer(Times).

answer(Times) ->
    case io:get_line("") of
        eof -> halt();
        _ -> io:format("~w ~w ~w~n", [counters:get(Times, Kind) || Kind <- [1, 2, 3]])
    end,
    answer(Times).

shop(Porter, Times) ->
    timed(Times, 1, fun pay/0),
    timed(Times, 2, fun() -> {gen_server:call(Porter, carry)} end),
    timed(Times, 3, fun() -> {timer:sleep(rand:uniform(20))} end),
    shop(Porter, Times).

pay() -> {gen_server:call(till, pay, infinity)}.

timed(Times, Kind, Wait) -> counters:add(Times, Kind, element(1, timer:tc(Wait))).

init([]) -> {ok, []}.

handle_call(pay, _From, State) ->
    timer:sleep(5),
    {reply, count(erlang:monotonic_time(microsecond) + 1000), State};
handle_call(carry, _From, State) ->
    {reply, timer:sleep(2), State}.

handle_cast(_, State) -> {noreply, State}.

count(Until) -> erlang:monotonic_time(microsecond) > Until orelse count(Until).
