/* A stand-in for NVML: one card whose draw in milliwatts is in the file that LINEWATCH_TEST_DRAW names.
 * It has no fan, and lacks the calls for clocks and memory altogether. */
#include <stdio.h>
#include <stdlib.h>

enum { OK = 0, NOT_SUPPORTED = 3, POWER_CAP = 4 };

int nvmlInit_v2(void) { return OK; }
int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.0") < 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **card) { *card = card; return index != 0; }
int nvmlDeviceGetName(void *card, char *text, unsigned size) { return snprintf(text, size, "Stand-in") < 0; }
int nvmlDeviceGetEnforcedPowerLimit(void *card, unsigned *milliwatts) { *milliwatts = 700000; return OK; }
int nvmlDeviceGetTemperature(void *card, int sensor, unsigned *celsius) { *celsius = 41; return OK; }
int nvmlDeviceGetTemperatureThreshold(void *card, int kind, unsigned *celsius) { *celsius = 89; return OK; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *card, unsigned long long *bits) { *bits = POWER_CAP; return OK; }
int nvmlDeviceGetFanSpeed_v2(void *card, unsigned fan, unsigned *percent) { return NOT_SUPPORTED; }
int nvmlDeviceSetPowerManagementLimit(void *card, unsigned milliwatts) { abort(); }

int nvmlDeviceGetPowerUsage(void *card, unsigned *milliwatts) {
    FILE *file = fopen(getenv("LINEWATCH_TEST_DRAW"), "r");
    if (!file) return NOT_SUPPORTED;
    int found = fscanf(file, "%u", milliwatts);
    fclose(file);
    return found == 1 ? OK : NOT_SUPPORTED;
}
