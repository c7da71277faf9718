// What holds for choosing among documents.
#pragma once

#include "property.hpp"
