%% @private Has the VM tell the sampler of each garbage collection, which is when it learns what a
%% process has allocated. No pattern is set, and no code runs any slower.
-module(vmscope_allocations).

-export([new_tracer/0, start/1, stop/1]).

-export_type([tracing/0]).

%% OTP's specifications leave out tracers that are modules.
-dialyzer({nowarn_function, [start/1, stop/1]}).

-opaque tracing() :: {session, trace:session()} | {shared, integer()}.

%% The highest state of the tracer that names a sampler.
-define(ALLOCATING, -4).

-spec new_tracer() -> integer().
new_tracer() -> ?ALLOCATING - erlang:unique_integer([positive]).

%% @doc With the records of its warnings.
-spec start(integer()) -> {tracing(), iodata()}.
start(State) ->
    case list_to_integer(erlang:system_info(otp_release)) >= 27 of
        true ->
            Session = trace:session_create(?MODULE, {vmscope_nif, State}, []),
            _ = trace:process(Session, all, true, [garbage_collection]),
            {{session, Session}, []};
        false ->
            %% This passes over the processes that have a tracer, but would replace that of new ones.
            Which =
                case erlang:trace_info(new_processes, tracer) of
                    {tracer, []} -> processes;
                    {tracer, _} -> existing_processes
                end,
            Before = erlang:system_info(process_count),
            Traced = erlang:trace(Which, true, [garbage_collection, {tracer, vmscope_nif, State}]),
            IsWhole = Which =:= processes andalso Traced >= min(Before, erlang:system_info(process_count)),
            Text = "Processes that have another tracer are left out of the allocations: before OTP 27 there is only one.",
            {{shared, State}, [vmscope_notes:warning("already-traced", Text) || not IsWhole]}
    end.

-spec stop(tracing()) -> ok.
stop({session, Session}) ->
    _ = trace:session_destroy(Session),
    ok;
stop({shared, State}) ->
    Flags = [garbage_collection, {tracer, vmscope_nif, State}],
    IsOurs = erlang:trace_info(new_processes, tracer) =:= {tracer, {vmscope_nif, State}},
    _ = IsOurs andalso erlang:trace(new_processes, false, Flags),
    %% Naming the tracer spares the processes that have another.
    _ = erlang:trace(existing_processes, false, Flags),
    ok.
