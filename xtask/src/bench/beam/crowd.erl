%% Eight clients behind one server, among many idle ones. Each line of input is answered with the
%% milliseconds of CPU time that the VM has used.
-module(crowd).
-export([main/1, init/1, handle_call/3, handle_cast/2]).

main([Idle]) ->
    {ok, _} = gen_server:start({local, busy}, ?MODULE, [], []),
    lists:foreach(fun(_) -> gen_server:start(?MODULE, [], []) end, lists:seq(1, list_to_integer(Idle))),
    [spawn(fun Call() -> gen_server:call(busy, work, infinity), Call() end) || _ <- lists:seq(1, 8)],
    garbage_collect(),
    answer().

answer() ->
    io:get_line("") =:= eof andalso halt(),
    {ok, Stat} = file:read_file("/proc/self/stat"),
    Ticks = lists:sublist(binary:split(Stat, <<" ">>, [global]), 14, 2),
    io:format("~w~n", [10 * lists:sum(lists:map(fun binary_to_integer/1, Ticks))]),
    answer().

init([]) -> {ok, []}.

handle_call(work, _From, State) -> {reply, timer:sleep(20), State}.

handle_cast(_, State) -> {noreply, State}.
