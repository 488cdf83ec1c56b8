%% Prints what a profiler could disturb, and halts in the middle of a call.
-module(greet).
-export([main/1]).

main([Status]) ->
    io:format("hello ~p~n", [{init:get_plain_arguments(), init:get_arguments(), code:get_path()}]),
    io:format("~p~n", [{io:get_line(""), process_info(self(), [messages, links, dictionary])}]),
    io:format(standard_error, "goodbye~n", []),
    {last_words(list_to_integer(Status))}.

last_words(Status) ->
    _ = [spin(200) || _ <- lists:seq(1, 100)],
    receive after 30 -> halt(Status) end.

spin(0) -> ok;
spin(N) -> spin(N - 1).
