%% @private The hidden node through which `vmscope record --node' reaches the others.
%%
%% It talks to vmscope over its standard streams, in packets that start with a letter, and
%% halts when they close. Each recorded node monitors one of its processes.
-module(vmscope_relay).

-export([start/1]).

-define(INTERVAL_MS, 100).
%% What comes before this packet is whatever `erl' has printed.
-define(GREETING, "vmscope relay").

-spec start(vmscope_code:loader()) -> no_return().
start(#{load := Load} = Loader) ->
    Load([vmscope_code, vmscope_reach, vmscope_request, vmscope_upload]),
    Port = open_port({fd, 0, 1}, [binary, {packet, 4}, eof]),
    send(Port, ?GREETING),
    try
        receive
            {Port, {data, Text}} -> run(Port, vmscope_request:parse(Text), Loader);
            {Port, eof} -> ok
        end
    catch
        throw:{error, What, Help} ->
            send(Port, [$E, utf8([What, 0, Help])]);
        _:Reason ->
            send(Port, [$E, utf8([io_lib:format("~0tP", [Reason, 20]), 0])])
    end,
    halt().

run(Port, Request, Loader) ->
    Named = lists:usort([vmscope_reach:full_name(N) || N <- vmscope_request:values(node, Request)]),
    case vmscope_reach:start_distribution(hd(Named)) of
        ok -> ok;
        Failure -> throw(Failure)
    end,
    Relay = self(),
    Start = fun(Nodes, IsNamed) ->
        Follow = fun(Node) -> follow(Relay, Port, Node, Request, Loader) end,
        Followers = [{Node, spawn_monitor(fun() -> Follow(Node) end)} || Node <- Nodes],
        [Pid || {Node, {Pid, _}} <- Followers, has_started(Port, Node, Pid, IsNamed)]
    end,
    Followers = Start(Named, true),
    Peers = [Peer || _ <- vmscope_request:values(cluster, Request), Peer <- peers(Named)],
    All = Followers ++ Start(Peers, false),
    send(Port, [$S]),
    pass_on(Port, All).

peers(Nodes) ->
    Answers = erpc:multicall(Nodes, erlang, nodes, [], 5000),
    lists:usort([Peer || {ok, Peers} <- Answers, Peer <- Peers]) -- Nodes.

%% A peer that cannot be recorded is no reason to give up the others.
has_started(Port, Node, Follower, IsNamed) ->
    Outcome =
        receive
            {Follower, Result} -> Result;
            {'DOWN', _, process, Follower, Why} -> {error, io_lib:format("~0tP", [Why, 20]), ""}
        end,
    case Outcome of
        ok ->
            true;
        {error, What, Help} when IsNamed ->
            throw({error, ["cannot record ", atom_to_list(Node), ": ", What], Help});
        {error, What, _Help} ->
            warn(Port, "node-skipped", [atom_to_list(Node), " is not recorded: ", What]),
            false
    end.

pass_on(_Port, []) ->
    ok;
pass_on(Port, Followers) ->
    receive
        {Port, {data, Letter}} ->
            Order = maps:get(Letter, #{<<"P">> => {paused, true}, <<"G">> => {paused, false}}, stop),
            lists:foreach(fun(Follower) -> Follower ! {order, Order} end, Followers),
            pass_on(Port, Followers);
        {'DOWN', _, process, Follower, _} ->
            pass_on(Port, Followers -- [Follower]);
        {Port, eof} ->
            halt(0, [{flush, false}])
    end.

follow(Relay, Port, Node, Request, Loader) ->
    Prepared =
        case vmscope_reach:connect(Node) of
            ok -> vmscope_upload:into(Node, Loader);
            Failure -> Failure
        end,
    case Prepared of
        ok -> open(Relay, Port, Node, spawn_monitor(Node, vmscope_node, serve, [self(), Request]));
        _ -> Relay ! {self(), Prepared}
    end.

open(Relay, Port, Node, {Server, Monitor}) ->
    receive
        {Server, {started, NowNs, OsPid, Host}} ->
            Id = <<(erlang:unique_integer([positive])):64/little>>,
            Names = utf8([atom_to_list(Node), 0, Host]),
            send(Port, [$O, Id, <<NowNs:64/little, OsPid:32/little>>, Names]),
            Relay ! {self(), ok},
            copy(Port, Id, Server, infinity),
            send(Port, [$C, Id]);
        {Server, {failed, Reason}} ->
            fail(Relay, Reason);
        {'DOWN', Monitor, process, Server, Reason} ->
            fail(Relay, Reason)
    end.

fail(Relay, Reason) ->
    {_Code, What, Help} = vmscope_request:explain(Reason),
    Relay ! {self(), {error, What, Help}}.

%% It asks for more only once it has written the last, so nothing piles up on either side.
copy(Port, Id, Server, Timeout) ->
    receive
        {Server, {records, Records}} ->
            send(Port, [$R, Id, Records]),
            copy(Port, Id, Server, ?INTERVAL_MS);
        {order, Order} ->
            Server ! Order,
            copy(Port, Id, Server, Timeout);
        {'DOWN', _, process, Server, normal} ->
            ok;
        {'DOWN', _, process, Server, Reason} ->
            Format = "The recording of ~ts ended early: ~0tP.",
            warn(Port, "node-lost", io_lib:format(Format, [node(Server), Reason, 20]))
    after Timeout ->
        Server ! drain,
        copy(Port, Id, Server, infinity)
    end.

warn(Port, Code, Message) -> send(Port, [$W, utf8([Code, 0, Message])]).

send(Port, Packet) -> true = port_command(Port, Packet).

utf8(Text) -> unicode:characters_to_binary(Text).
