%% @doc Profiles a fun, from a shell or a test, into a recording for `vmscope report' and
%% `vmscope view'.
%%
%% ```
%% {ok, Value, File} = vmscope:profile(fun() -> shop:checkout(Cart) end).
%% '''
-module(vmscope).

-export([profile/1, profile/2]).
-export([load/1]).

-export_type([options/0, result/0]).

%% The same pairs can be given as a list, which is what Elixir's keywords are.
-type options() ::
    #{
        %% `sample' sees the CPU time of every process in the node. `exact' traces the calls and
        %% waits of this one, and of those that it spawns.
        mode => sample | exact,
        %% Samples a second, 1000 by default.
        rate => pos_integer(),
        %% In the exact mode, the modules to trace: names or globs.
        modules => [module() | unicode:chardata()],
        %% By default `beam-DATE-TIME.vmscope'.
        output => file:filename_all(),
        %% Replaces an `output' that exists.
        force => boolean()
    }
    | [{atom(), term()}].
-type result() ::
    {ok, Value :: term(), File :: file:filename_all()}
    %% The fun was not called.
    | {error, Reason :: term()}
    %% It was, but the recording is not whole.
    | {error, Reason :: term(), Value :: term()}.

-define(INTERVAL_MS, 250).
-define(MOST_HZ, 100000).
-define(NEEDED, [
    vmscope_calibration, vmscope_capture, vmscope_janitor, vmscope_nif, vmscope_server,
    vmscope_session, vmscope_trace, vmscope_worker
]).

-record(job, {
    caller :: pid(),
    session :: vmscope_session:session(),
    writer :: reference(),
    file :: file:filename_all(),
    notes :: vmscope_notes:notes()
}).

%% @equiv profile(Fun, #{})
-spec profile(fun(() -> term())) -> result().
profile(Fun) ->
    profile(Fun, #{}).

%% @doc Calls `Fun' in this process. An exception passes through, and the recording is still saved.
-spec profile(fun(() -> term()), options()) -> result().
profile(Fun, Options) when is_list(Options) ->
    profile(Fun, maps:from_list(Options));
profile(Fun, Given) when is_function(Fun, 0) ->
    Options = maps:merge(#{mode => sample}, Given),
    case [Option || Option <- maps:to_list(Options), not is_option(Option, Options)] of
        [] ->
            ok = load([vmscope_exhibits, vmscope_instructions, vmscope_notes, vmscope_sampler, vmscope_specimen]),
            run(Fun, Options);
        [Bad | _] ->
            {error, {bad_option, Bad}}
    end.

%% @private Loads what every profile needs, and these modules. Loading them one by one would wait
%% for all schedulers each time, which on a busy machine takes most of the start.
-spec load([module()]) -> ok.
load(Modules) ->
    lists:foreach(fun restore_path/1, [?MODULE, eflambe]),
    %% One that is missing fails with its name when it is called.
    _ = code:ensure_modules_loaded(Modules ++ ?NEEDED),
    ok.

%% Mix takes the applications that a project does not depend on off the code path. An application's
%% main module that was loaded before that brings the others back with this.
restore_path(Module) ->
    [
        code:add_pathz(Ebin)
     || {file, [_ | _] = Beam} <- [code:is_loaded(Module)],
        Ebin <- [filename:dirname(Beam)],
        filename:basename(Ebin) =:= "ebin",
        not lists:member(Ebin, code:get_path())
    ].

is_option({mode, Mode}, _) -> Mode =:= sample orelse Mode =:= exact;
is_option({rate, Hz}, #{mode := sample}) -> is_integer(Hz) andalso Hz > 0 andalso Hz =< ?MOST_HZ;
is_option({modules, [_ | _] = Globs}, #{mode := exact}) -> lists:all(fun is_name/1, Globs);
is_option({output, File}, _) -> not is_atom(File) andalso is_name(File);
is_option({force, Force}, _) -> is_boolean(Force);
is_option(_, _) -> false.

is_name(Name) ->
    try
        is_binary(text(Name))
    catch
        error:badarg -> false
    end.

text(Atom) when is_atom(Atom) -> atom_to_binary(Atom);
text(Text) -> unicode:characters_to_binary(Text).

run(Fun, Options) ->
    Title = text(io_lib:format("vmscope:profile(~tw)", [Fun])),
    case vmscope_worker:apply(Fun, [], fun(Caller) -> start(Caller, Title, Options) end) of
        {ok, Value, {ok, File}} -> {ok, Value, File};
        {ok, Value, {error, Reason}} -> {error, Reason, Value};
        {error, _} = Error -> Error
    end.

start(Caller, Title, Options) ->
    File = maps:get(output, Options, default_name(1)),
    {ok, Host} = inet:gethostname(),
    SessionOptions = session_options(Caller, Options),
    About = #{
        path => text(filename:absname(File)),
        replace => maps:get(force, Options, false),
        rate => maps:get(rate, SessionOptions, nil),
        host => text(Host),
        title => Title
    },
    {Opening, Notes} = vmscope_notes:opening(SessionOptions),
    case vmscope_session:start(SessionOptions) of
        {ok, Session} ->
            case vmscope_nif:create_recording(About) of
                {ok, Writer} ->
                    Job = #job{caller = Caller, session = Session, writer = Writer, file = File, notes = Notes},
                    {ok, Session, fun() -> record(Job, Opening) end};
                {error, Why} ->
                    ok = vmscope_session:stop(Session),
                    {error, {cannot_write, File, Why}}
            end;
        {error, _} = Error ->
            Error
    end.

session_options(_Caller, #{mode := sample} = Options) ->
    #{mode => sample, rate => maps:get(rate, Options, 1000)};
session_options(Caller, #{modules := Globs}) ->
    #{mode => exact, process => Caller, modules => lists:map(fun text/1, Globs)};
session_options(Caller, #{}) ->
    #{mode => exact, process => Caller}.

default_name(Number) ->
    {{Year, Month, Day}, {Hour, Minute, Second}} = calendar:local_time(),
    Suffix = [[$-, integer_to_list(Number)] || Number > 1],
    Parts = [Year, Month, Day, Hour, Minute, Second, Suffix],
    Name = lists:flatten(io_lib:format("beam-~b~2..0b~2..0b-~2..0b~2..0b~2..0b~s.vmscope", Parts)),
    case filelib:is_file(Name) of
        true -> default_name(Number + 1);
        false -> Name
    end.

record(#job{caller = Caller, session = Session} = Job, Opening) ->
    IsLast = has_ended(Caller, ?INTERVAL_MS),
    _ = IsLast andalso vmscope_session:stop(Session),
    Drained = vmscope_session:drain(Session),
    {Described, Notes} = vmscope_notes:take(Session, Job#job.notes),
    %% With the notes first, the decoder need not hold anything back.
    Records = <<Opening/binary, Described/binary, Drained/binary>>,
    case vmscope_nif:append_records(Job#job.writer, Records, IsLast) of
        nil when IsLast ->
            {ok, Job#job.file};
        nil ->
            record(Job#job{notes = Notes}, <<>>);
        Why ->
            ok = vmscope_session:stop(Session),
            _ = IsLast orelse has_ended(Caller, infinity),
            {error, {cannot_write, Job#job.file, Why}}
    end.

has_ended(Caller, Timeout) ->
    receive
        vmscope_finish -> true;
        {'DOWN', _, process, Caller, _} -> true
    after Timeout -> false
    end.
