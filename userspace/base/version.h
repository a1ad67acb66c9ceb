#pragma once

#define KEYWEIR_VERSION "0.1.0"
