# Adds this folder's package to the active environment, with no network: see `make install-julia`.

using Pkg

# Pkg would fetch a registry if it has none, though this package needs nothing from one.
if isempty(Pkg.Registry.reachable_registries())
    ENV["JULIA_PKG_SERVER"] = ""
    empty!(Pkg.Registry.DEFAULT_REGISTRIES)
end
Pkg.offline()
Pkg.develop(path = @__DIR__)
Pkg.precompile("Ricci")
