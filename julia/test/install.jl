@testset "the README's two commands, once the library is built" begin
    mktempdir() do folder
        # The depots that follow have the package's precompiled code.
        environment = ("JULIA_DEPOT_PATH" => join([folder; DEPOT_PATH], ':'), "JULIA_LOAD_PATH" => nothing,
                       "JULIA_PROJECT" => nothing)
        julia(script) = addenv(`$(Base.julia_cmd()) --project=$folder $(joinpath(ROOT, script))`, environment...)
        @test success(julia("julia/install.jl"))
        @test occursin("[2, 10, 40, 160, 640, 1600]", read(julia("examples/five_jobs.jl"), String))
    end
end
