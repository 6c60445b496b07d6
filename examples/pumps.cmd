model in "pumps.bug"
data in "pumps.json"
compile, nchains(4)
initialize
update 1000
monitor beta
monitor theta
update 10000
coda *
