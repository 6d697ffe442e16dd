package xnic

// ParseKey lets the fuzzer reach the parser without a file for each input.
var ParseKey = parseKey
