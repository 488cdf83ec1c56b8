%% @private Connects the relay to nodes, and finds out why that failed.
-module(vmscope_reach).

-export([start_distribution/1, full_name/1, connect/1]).

-export_type([failure/0]).

%% What is wrong, and what to do about it.
-type failure() :: {error, unicode:chardata(), unicode:chardata()}.

-define(PATIENCE_MS, 2000).

%% @doc Becomes a hidden node that does not listen, and so needs no epmd of its own.
-spec start_distribution(node()) -> ok | failure().
start_distribution(Like) ->
    {_, Host} = split(Like),
    {Domain, Here} =
        case lists:member($., Host) orelse lists:member($:, Host) of
            true -> {longnames, "127.0.0.1"};
            false -> {shortnames, "localhost"}
        end,
    Unique = integer_to_list(erlang:phash2({os:getpid(), os:system_time()}), 36),
    Name = list_to_atom("vmscope_" ++ Unique ++ "@" ++ Here),
    Options = #{name_domain => Domain, hidden => true, dist_listen => false},
    case {cookie(), net_kernel:start(Name, Options)} of
        {[Cookie | _], {ok, _}} ->
            true = erlang:set_cookie(list_to_atom(Cookie)),
            ok;
        {[], _} ->
            {error, "there is no cookie to connect with",
                "put the node's cookie in ~/.erlang.cookie, or in the variable ERLANG_COOKIE"};
        {_, {error, Reason}} ->
            {error, io_lib:format("Erlang distribution does not start: ~0tP", [Reason, 20]),
                "check the distribution flags in ERL_FLAGS"}
    end.

%% The relay runs with `-nocookie', so that a missing file is not created.
cookie() ->
    Variables = [os:getenv(Name, "") || Name <- ["ERLANG_COOKIE", "RELEASE_COOKIE"]],
    Homes = [[Home, filename:basedir(user_config, "erlang")] || {ok, [[Home]]} <- [init:get_argument(home)]],
    Files = [
        string:trim(binary_to_list(Text), trailing)
     || Folder <- lists:append(Homes),
        {ok, Text} <- [file:read_file(filename:join(Folder, ".erlang.cookie"))]
    ],
    [Cookie || Cookie <- Variables ++ Files, Cookie =/= "", length(Cookie) =< 255].

%% @doc A name without a host is a short name on this one.
-spec full_name(binary()) -> node().
full_name(Name) ->
    {ok, Host} = inet:gethostname(),
    Suffix = [[$@, Host] || binary:match(Name, <<"@">>) =:= nomatch],
    binary_to_atom(iolist_to_binary([Name, Suffix])).

-spec connect(node()) -> ok | failure().
connect(Node) ->
    case net_kernel:connect_node(Node) of
        true -> ok;
        _ -> diagnose(split(Node))
    end.

split(Node) ->
    [Name, Host] = string:split(atom_to_list(Node), "@"),
    {Name, Host}.

diagnose({Name, Host}) ->
    case inet:getaddr(Host, inet, ?PATIENCE_MS) of
        {ok, Address} -> ask_epmd(Name, Host, Address);
        {error, _} -> {error, ["the host ", Host, " is not known"], "check the part after the @"}
    end.

ask_epmd(Name, Host, Address) ->
    Asker = self(),
    Pid = spawn(fun() -> Asker ! {self(), (net_kernel:epmd_module()):names(Address)} end),
    receive
        {Pid, {ok, Names}} -> try_port(lists:keyfind(Name, 1, Names), Names, Host, Address);
        {Pid, _} -> no_epmd(Host)
    after ?PATIENCE_MS -> no_epmd(Host)
    end.

no_epmd(Host) ->
    {error, ["it is unreachable: no epmd answers on ", Host],
        "check that the node runs with -sname or -name, and that no firewall is in the way"}.

try_port(false, [], Host, _Address) ->
    {error, ["no node is running on ", Host], "start it with -sname or -name"};
try_port(false, Names, Host, _Address) ->
    {error, ["no node of that name is running on ", Host],
        ["the nodes there are: ", lists:join(", ", [Name || {Name, _} <- Names])]};
try_port({_, Port}, _Names, _Host, Address) ->
    case gen_tcp:connect(Address, Port, [], ?PATIENCE_MS) of
        {ok, Socket} ->
            ok = gen_tcp:close(Socket),
            {error, "it refused the connection, most likely because the cookie is wrong", [
                "put its cookie in ~/.erlang.cookie or in the variable ERLANG_COOKIE, ",
                "and spell its name exactly as node() does"
            ]};
        {error, Reason} ->
            Why = inet:format_error(Reason),
            {error, ["it is unreachable on port ", integer_to_list(Port), ": ", Why],
                "check which addresses it listens on, and that no firewall is in the way"}
    end.
