%% `ask` waits for a slow server. `tick` sleeps to keep a loop's pace.
-module(clients).
-export([repeat/1, ask/0, tick/0]).

repeat([Function]) ->
    timer:sleep(1),
    register(store, spawn(fun serve/0)),
    [?MODULE:Function() || _ <- lists:seq(1, 30)],
    halt().

serve() ->
    receive
        From ->
            timer:sleep(30),
            From ! price,
            serve()
    end.

ask() ->
    store ! self(),
    receive
        price -> ok
    end.

tick() ->
    timer:sleep(30),
    ok.
