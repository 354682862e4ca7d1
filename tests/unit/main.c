/* Runs the one suite that it is linked with. CK_RUN_CASE picks a case, and CK_FORK=no suits a debugger. */
#include <check.h>
#include <stdlib.h>

Suite *test_suite(void);

int main(void) {
    setenv("CK_DEFAULT_TIMEOUT", "120", 0); // Check's four seconds are too few under a sanitizer on a busy machine.
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner), run = srunner_ntests_run(runner);
    srunner_free(runner);
    return failed || !run ? EXIT_FAILURE : EXIT_SUCCESS;
}
