bin_PROGRAMS = subject
TESTS = sound.sh wraps.sh overflows.sh fails.sh skips.sh
TEST_EXTENSIONS = .sh
SH_LOG_COMPILER = sh
