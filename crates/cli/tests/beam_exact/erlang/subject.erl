%% Code to be profiled.
-module(subject).

-export([work/1, nap/1, via_local/1, fails/1, count/1, request/1, serve/0, ping/1, 'λ<&>'/0]).

work(X) -> {helper(X)}.
helper(X) -> X + 1.

nap(Ms) ->
    receive
    after Ms -> Ms
    end.

via_local(X) -> {local(X)}.
local(X) -> work(X).

fails(Reason) -> {work(1), error(Reason)}.

count(0) -> process_info(self(), stack_size);
count(N) -> count(N - 1).

request(Ms) ->
    {_, Monitor} = spawn_monitor(?MODULE, nap, [Ms]),
    receive
        {'DOWN', Monitor, _, _, _} -> Ms
    end.

serve() ->
    receive
        {From, X} -> From ! {served, X}
    end,
    serve().

ping(0) -> ok;
ping(N) -> {pong(N)}.
pong(N) -> {ping(N - 1)}.

'λ<&>'() -> {nap(2)}.
