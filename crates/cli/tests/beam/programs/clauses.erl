%% All of its time goes to a clause that cannot fail, and so has no line of its own in the VM.
-module(clauses).
-export([main/0, add/2]).

main() ->
    _ = lists:foldl(fun ?MODULE:add/2, #{}, lists:seq(1, 400000)),
    halt().

add(Key, #{} = Set) ->
    Set#{Key => []};
add(Key, {set, Keys}) ->
    {set, [Key | lists:delete(Key, Keys)]}.
