{application,vmscope,
             [{description,"Samples or traces Erlang and Elixir code into a vmscope recording"},
              {vsn,"0.1.0"},
              {registered,[vmscope_server]},
              {applications,[kernel,stdlib]},
              {modules,[vmscope_nif,vmscope_session]},
              {licenses,["MIT"]}]}.
