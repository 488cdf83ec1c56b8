%% Twelve processes that sleep, and then each call fib/1 177 times.
-module(crowd).
-export([main/0]).

main() ->
    Parent = self(),
    Workers = [spawn(fun() -> work(Parent) end) || _ <- lists:seq(1, 12)],
    [
        receive
            {Worker, 55} -> ok
        end
     || Worker <- Workers
    ],
    %% The recorder learns where a module's source is some time after the module is loaded.
    timer:sleep(1000),
    halt().

work(Parent) ->
    timer:sleep(30),
    Parent ! {self(), fib(10)}.

fib(N) when N < 2 -> N;
fib(N) -> fib(N - 1) + fib(N - 2).
