%% @doc A flame graph as SVG, with a column for each process. Widths are time.
-module(eflambe_svg).
-behaviour(eflambe_output_formatter).

-export([extension/0, init/1, handle_trace_event/2, finalize/2]).
-export([writer/1]).

-define(WIDTH, 1200).
-define(MARGIN, 10).
-define(HEADING, 40).
-define(ROW, 16).
-define(CHARACTER, 7.3).
-define(NARROWEST, 0.1).

-type state() :: {eflambe:options(), eflambe_replay:replay()}.

-spec extension() -> {ok, binary()}.
extension() -> {ok, <<"svg">>}.

-spec init(eflambe:options()) -> {ok, state()}.
init(Options) -> {ok, {Options, eflambe_replay:new()}}.

-spec handle_trace_event(term(), state()) -> {ok, state()}.
handle_trace_event(Event, {Options, Replay}) ->
    {ok, {Options, eflambe_replay:event(Event, Replay)}}.

-spec finalize(term(), state()) -> {ok, iodata()}.
finalize(_How, {Options, Replay}) ->
    {ok, document(eflambe_replay:rows(Replay, Options))}.

%% @private
-spec writer([vmscope_nif:row()]) -> eflambe_output:writer().
writer(Rows) ->
    fun(Write, Acc) -> Write(document(Rows), Acc) end.

document(Rows) ->
    Total = max(1, lists:sum([Time || {_, _, Time} <- Rows])),
    Paths = [{[Pid | lists:reverse(Stack)], Time} || {Pid, Stack, Time} <- Rows],
    Boxes = boxes(Paths, 0, 1, Total),
    Height = ?HEADING + ?ROW * lists:max([0 | [Level || {_, _, Level, _} <- Boxes]]) + ?MARGIN,
    Head = io_lib:format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>~n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%\" viewBox=\"0 0 ~b ~b\" "
        "font-family=\"monospace\" font-size=\"12\">~n"
        "<rect width=\"100%\" height=\"100%\" fill=\"#fafaf5\"/>~n"
        "<text x=\"50%\" y=\"24\" text-anchor=\"middle\" font-size=\"17\">Flame Graph</text>~n",
        [?WIDTH, Height]
    ),
    unicode:characters_to_binary([Head, [box(Box, Total, Height) || Box <- Boxes], "</svg>\n"]).

%% `{Frame, Start, Level, Time}' for each frame that is wide enough to see.
boxes(Paths, Start, Level, Total) ->
    Groups = maps:groups_from_list(
        fun({[Frame | _], _}) -> Frame end,
        fun({[_ | Inner], Time}) -> {Inner, Time} end,
        [Path || {[_ | _], _} = Path <- Paths]
    ),
    Place = fun({Frame, Inner}, Left) ->
        Time = lists:sum([Part || {_, Part} <- Inner]),
        Visible =
            case pixels(Time, Total) >= ?NARROWEST of
                true -> [{Frame, Left, Level, Time} | boxes(Inner, Left, Level + 1, Total)];
                false -> []
            end,
        {Visible, Left + Time}
    end,
    {Boxes, _} = lists:mapfoldl(Place, Start, lists:keysort(1, maps:to_list(Groups))),
    lists:append(Boxes).

pixels(Time, Total) -> (?WIDTH - 2 * ?MARGIN) * Time / Total.

box({Frame, Start, Level, Time}, Total, Height) ->
    {X, Y} = {?MARGIN + pixels(Start, Total), Height - ?MARGIN - ?ROW * Level},
    {Name, Width} = {name(Frame), pixels(Time, Total)},
    io_lib:format(
        "<g class=\"func_g\"><title>~ts (~b us, ~.2f%)</title>"
        "<rect x=\"~.2f\" y=\"~b\" width=\"~.2f\" height=\"~b\" rx=\"2\" fill=\"~s\"/>"
        "<text x=\"~.2f\" y=\"~b\">~ts</text></g>~n",
        [escape(Name), Time, 100 * Time / Total, X, Y, Width, ?ROW - 1, colour(Frame)] ++
            [X + 3, Y + 11, escape(shorten(Name, floor((Width - 6) / ?CHARACTER)))]
    ).

name(Pid) when is_pid(Pid) -> pid_to_list(Pid);
name(Frame) -> unicode:characters_to_list(eflambe_brendan_gregg:label(Frame)).

shorten(Name, Room) when length(Name) =< Room -> Name;
shorten(_Name, Room) when Room < 4 -> "";
shorten(Name, Room) -> lists:sublist(Name, Room - 2) ++ "..".

escape(Text) -> lists:map(fun entity/1, Text).

entity($<) -> "&lt;";
entity($>) -> "&gt;";
entity($&) -> "&amp;";
entity(Character) -> Character.

colour(sleep) -> "rgb(110,175,225)";
colour(preempted) -> "rgb(175,205,230)";
colour(garbage_collect) -> "rgb(190,160,220)";
colour({Module, _, _} = MFA) ->
    {Red, Green} = {225 + erlang:phash2(MFA, 30), 100 + erlang:phash2(Module, 120)},
    io_lib:format("rgb(~b,~b,70)", [Red, Green]);
colour(_Other) -> "rgb(200,200,200)".
