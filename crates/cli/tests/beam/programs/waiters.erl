%% One process for each kind of wait, under a name that says which.
-module(waiters).
-export([main/1]).

main(Peers) ->
    Mute = start(mute, fun() -> timer:sleep(infinity) end),
    [Mute ! Number || Number <- lists:seq(1, 300)],
    {ok, Listener} = gen_tcp:listen(0, [{ip, {127, 0, 0, 1}}, {active, false}]),
    {ok, Port} = inet:port(Listener),
    {ok, Socket} = gen_tcp:connect({127, 0, 0, 1}, Port, [{active, false}]),
    {ok, _} = gen_tcp:accept(Listener),
    start(for_server, fun() -> {gen_server:call(mute, anyone, 600000)} end),
    start(for_timer, fun() -> {timer:sleep(600000)} end),
    start(for_port, fun() -> {gen_tcp:recv(Socket, 0)} end),
    start(for_reply, fun() -> {await(make_ref())} end),
    start(for_message, fun() -> {await(self())} end),
    Pipe = os:getpid() ++ ".pipe",
    "" = os:cmd("mkfifo " ++ Pipe),
    start(for_file, fun() -> {file:open(Pipe, [read, raw])} end),
    start(for_clients, fun() -> {gen_tcp:accept(Listener)} end),
    start(hibernating, fun() -> erlang:hibernate(erlang, exit, [normal]) end),
    erlang:suspend_process(start(held, fun() -> timer:sleep(600000) end)),
    [
        start(Name, fun() -> {Call(list_to_atom(Peer))} end)
     || Peer <- Peers,
        Peer =/= "alone",
        {Name, Call} <- [
            {for_node, fun(Node) -> gen_server:call({mute, Node}, anyone, infinity) end},
            {for_rpc, fun(Node) -> erpc:call(Node, timer, sleep, [infinity]) end}
        ]
    ],
    io:format("ready~n"),
    io:get_line(""),
    halt().

start(Name, Fun) ->
    Pid = spawn(Fun),
    register(Name, Pid),
    Pid.

await(Tag) -> receive {Tag, Answer} -> Answer end.
