package checkout

// The tests are in another package, since they need package job.
var PackGrace = &packGrace

const ReadyFile = readyFile
