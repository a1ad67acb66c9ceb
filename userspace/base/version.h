#pragma once

#define KEYWEIR_VERSION "0.2.0"
