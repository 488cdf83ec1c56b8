%% Stands for a service: for a minute, eight customers ask one server for prices.
%% The server searches a list, and keeps every receipt.
-module(shop).
-behaviour(gen_server).
-export([start/0, init/1, handle_call/3, handle_cast/2]).

-define(ITEMS, 50000).

start() ->
    {ok, _} = gen_server:start({local, stock}, ?MODULE, [], []),
    [spawn(fun customer/0) || _ <- lists:seq(1, 8)],
    io:format("serving~n"),
    timer:apply_after(timer:minutes(1), erlang, halt, []).

customer() ->
    buy(rand:uniform(?ITEMS)),
    customer().

buy(Item) ->
    {ok, _Cents} = gen_server:call(stock, {buy, Item}).

init([]) ->
    ets:new(receipts, [named_table]),
    {ok, [{Item, Item rem 5000} || Item <- lists:seq(1, ?ITEMS)]}.

handle_call({buy, Item}, _From, Prices) ->
    {Item, Cents} = lists:keyfind(Item, 1, Prices),
    ets:insert(receipts, {make_ref(), lists:duplicate(20, Cents)}),
    {reply, {ok, Cents}, Prices}.

handle_cast(_Request, Prices) ->
    {noreply, Prices}.
